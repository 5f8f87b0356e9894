"""Every public function and class, by the name that a user types, and the methods that the reference shows."""

import inspect

import retina_sim as rs
from retina_sim.studies import dendritic_logic, replication
from retina_sim.studies.compare import compare
from retina_sim.studies.sweep.running import run_sweep

PACKAGES = (rs, rs.circuits, rs.stimuli, rs.analysis, rs.viz, rs.io, rs.learning, replication, dendritic_logic)
PUBLIC = {
    f"{package.__name__}.{name}".removeprefix("retina_sim."): item
    for package in PACKAGES
    for name in package.__all__
    if callable(item := getattr(package, name)) and item is not rs.InputError
} | {"studies.compare": compare, "studies.run_sweep": run_sweep}
PUBLIC |= {
    f"studies.{name}": getattr(rs.studies, name)
    for name in ("score_experiments", "save_experiment_report", "format_score_tables")
}
METHODS = {
    method.__qualname__: method
    for item in PUBLIC.values()
    if isinstance(item, type)
    for name, method in inspect.getmembers(item, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
    if method.__module__.startswith("retina_sim") and not name.startswith("_")
    if method.__doc__ and ":meta private:" not in method.__doc__
}
