"""The output of the experiments: a CSV table and a self-contained HTML report."""

import base64
import math
from importlib.metadata import version
from pathlib import Path

import jinja2
import pandas

from retina_sim.circuits.circuit import Circuit
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.parameters import Seed
from retina_sim.core.signatures import validate_arguments
from retina_sim.io.atomic import validate_output_path, write_atomically
from retina_sim.io.tables import write_csv
from retina_sim.studies.experiments.catalogue import EntrySelection, select_entries
from retina_sim.studies.experiments.entries import Target
from retina_sim.studies.experiments.figures import draw_entry
from retina_sim.studies.experiments.preparation import Preparation
from retina_sim.studies.experiments.protocols import DIAMOND, HANSON, KOREN, TRENHOLM, WEI
from retina_sim.studies.experiments.scoring import Side, TrialCount, run_entries, score_experiments, tabulate_results
from retina_sim.studies.experiments.summaries import describe_totals, summarize_entries

OUTPUT_FILE_NAMES = ("scores.csv", "report.html")
#: The shared stimuli, under the names by which the protocols refer to them.
SWEEPS = {"WEI": WEI, "KOREN": KOREN, "HANSON": HANSON, "DIAMOND": DIAMOND, "TRENHOLM": TRENHOLM}


@copy_parameter_docs(score_experiments)
@validate_arguments
def save_experiment_report(
    circuit: Circuit,
    output_directory: str | Path,
    entries: EntrySelection = None,
    *,
    trial_count: TrialCount = Preparation.trial_count,
    field_um: Side = Preparation.field_um,
    patch_um: Side = Preparation.patch_um,
    seed: Seed = 0,
    progress: bool = True,
) -> pandas.DataFrame:
    """Run `score_experiments`, write its table and a report with each entry's figure, and return the table.

    Parameters
    ----------
    output_directory
        The directory for scores.csv and the self-contained report.html.
    """
    table_path, report_path = (validate_output_path(Path(output_directory) / name) for name in OUTPUT_FILE_NAMES)
    preparation = Preparation(circuit, field_um=field_um, patch_um=patch_um, trial_count=trial_count, seed=seed)
    results = run_entries(preparation, select_entries(entries), progress)
    table = tabulate_results(circuit.name, results)
    write_csv(table.round(6), table_path)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("retina_sim.studies", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["figure"] = lambda result: base64.b64encode(draw_entry(result)._repr_png_()).decode()
    environment.filters |= {"number": _format_number, "passing_range": _format_range}
    page = environment.get_template("experiments/report.html.jinja").render(
        preparation=preparation,
        results=results,
        summary=summarize_entries(table).itertuples(),
        totals=describe_totals(table),
        sweeps=SWEEPS,
        version=version("retina-sim"),
    )
    with write_atomically(report_path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return table


def _format_number(value: float) -> str:
    if math.isnan(value):
        return "–"
    return (f"{value:.3g}" if abs(value) < 999 else f"{value:,.0f}").replace("-", "−")


def _format_range(target: Target) -> str:
    low, high = _format_number(target.low), _format_number(target.high)
    return f"≤ {high}" if math.isinf(target.low) else f"≥ {low}" if math.isinf(target.high) else f"{low} to {high}"
