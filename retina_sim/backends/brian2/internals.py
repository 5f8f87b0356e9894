"""Every use of Brian2's private interfaces, each with the reason why no public interface can replace it.

`tests/backends/test_brian2_internals.py` checks the assumptions, so run it first after upgrading Brian2. This module
does not import Brian2 at load time, because running a cached binary does not need it.
"""

import importlib
import logging
import math
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

#: The arrays behind `Synapses.i`, `Synapses.j` and `StateMonitor.record`. Brian2 compiles in the public attributes'
#: values, so each new wiring or traced cell would need a new binary.
PRE_INDICES, POST_INDICES, MONITOR_INDICES = "_synaptic_pre", "_synaptic_post", "_indices"
#: A group's spikes in the current time step. It is listed among the variables, but is not state.
SPIKE_BUFFER = "_spikespace"

#: Brian2 compiles in a run's duration and has no `stop()` in C++, so each duration would need a new binary.
CPP_STOP_IF = "static inline double stop_if(bool done) { if (done) Network::_globally_stopped = true; return 0; }"
CPP_GET_FILE_SIZE = """
auto get_file_size = [&args](const std::string &prefix) -> size_t {
    for (const auto &argument : args)
        if (argument.rfind(prefix, 0) == 0)
            return std::ifstream(argument.substr(prefix.size()), std::ios::binary | std::ios::ate).tellg();
    return 0;
};
"""

MIN_CODE_OBJECTS_PER_FILE = 16
INCLUDE_PATTERN = re.compile(r"^\s*#\s*include.*$", re.MULTILINE)


@contextmanager
def _replace_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def import_brian2() -> Any:
    """Import Brian2 without installing its handlers for SIGINT, uncaught exceptions and warnings.

    Brian2 has no option for this, and its call of `signal.signal` raises outside the main thread.
    """
    if "brian2" not in sys.modules:
        with (
            _replace_attribute(signal, "signal", lambda *_: None),
            _replace_attribute(logging, "captureWarnings", lambda *_: None),
            _replace_attribute(sys, "excepthook", sys.excepthook),
            warnings.catch_warnings(),
        ):
            importlib.import_module("brian2")
    return importlib.import_module("brian2")


def activate_device(device: Any) -> AbstractContextManager[None]:
    """Activate `device` in a block. `set_device` would copy the default clock's `dt` into the user's device."""
    return _replace_attribute(sys.modules["brian2.devices.device"], "active_device", device)


def get_cpp_name(device: Any, variable: Any) -> str:
    """Return the C++ name of a variable's array, or of its container if it is resizable."""
    return f"brian::{device.get_array_name(variable, access_data=False)}"


def get_cpp_shape(device: Any, variable: Any) -> list[str]:
    """Return a C++ expression for the length of each axis of a variable, which may grow during the run."""
    array = get_cpp_name(device, variable)
    if variable in device.dynamic_arrays_2d:
        return [f"{array}.n", f"{array}.m"]
    return [f"{array}.size()" if variable in device.dynamic_arrays else str(variable.size)]


def get_project_files(device: Any, results: dict[str, Any]) -> tuple[dict[str, int], dict[str, int], dict[str, str]]:
    """Return the byte size of each static array's file and of each TimedArray, and the file name of each result.

    `device.run` uses these itself, but it is not thread-safe, and it needs the network rebuilt in each process.
    """
    return (
        {f"static_arrays/{name}": values.nbytes for name, values in device.static_arrays.items()},
        {f"{name}.values": table.values.nbytes for table, name in device.timed_arrays.items()},
        {name: device.get_array_filename(variable) for name, variable in results.items()},
    )


def link_resizable_array(group: Any, name: str, array_name: str, index_name: str | None) -> None:
    """Link variable `name` to a resizable array of the same group. `linked_var` requires a fixed size."""
    group.variables.add_reference(name, group, array_name, index=index_name)


def declare_unique_index(group: Any, index_name: str | None) -> None:
    """Declare that no two cells share an index. Otherwise Brian2 does not vectorize writes to a linked variable."""
    group.variables[index_name].unique = True


def resize_from_arguments(device: Any, variables: dict[str, Any], synapse_groups: list[Any]) -> None:
    """Resize `variables` to the files that the command line gives for them, and update the synapse counts.

    `apply_run_args` only accepts a file of the array's compiled size.
    """
    device.insert_code("main", CPP_GET_FILE_SIZE)
    for name, variable in variables.items():
        variable.read_only, array = False, get_cpp_name(device, variable)
        device.insert_code("main", f'{array}.resize(get_file_size("{name}=") / sizeof({array}[0]));')
    for synapses in synapse_groups:
        count, sources = (get_cpp_name(device, synapses.variables[name]) for name in ("N", PRE_INDICES))
        device.insert_code("main", f"{count}[0] = {sources}.size();")


def append_run(device: Any, network: Any, clock: Any, start: Any, duration: Any) -> None:
    """Follow Brian2's run, whose duration is compiled in, with one that the variables `start` and `duration` define."""
    time, start, duration = (f"{get_cpp_name(device, value)}[0]" for value in (clock.variables["t"], start, duration))
    code = f"{network.name}.t = {time} = {start}; {network.name}.run({duration}, NULL, 1);"
    device.insert_code("after_network_run", code)


def vectorize_cell_loops(device: Any) -> None:
    """Declare to the compiler that the loops that Brian2 marks for OpenMP have independent iterations.

    No preference does this, and without it `starburst` takes at least 15% more CPU time.
    """
    templates = device.code_object_class().templater.env.globals
    get_pragma = templates["openmp_pragma"]
    templates["openmp_pragma"] = lambda kind: "#pragma GCC ivdep" if kind == "parallel-static" else get_pragma(kind)


def merge_sources(project: Path, core_count: int) -> list[str]:
    """Merge the generated C++ files into at most one for each core, and return the names of the files to compile.

    Brian2 writes a file for each code object, and each spends most of its compile time on the same headers.
    Unmerged, `starburst` takes over three times the CPU time to compile.
    """
    code_objects = sorted((project / "code_objects").glob("*.cpp"))
    count = min(core_count, math.ceil(len(code_objects) / MIN_CODE_OBJECTS_PER_FILE))
    merged = {f"cells_{index}.cpp": "".join(map(_isolate_source, code_objects[index::count])) for index in range(count)}
    control = sorted({*project.glob("*.cpp"), *project.glob("brianlib/*.cpp")} - {project / "objects.cpp"})
    merged["control.cpp"] = "".join(f'#include "{source.relative_to(project)}"\n' for source in control)
    for name, text in merged.items():
        (project / name).write_text(text, "utf-8")
    return [*merged, "objects.cpp"]  # the linker takes an inline function from the first file, which is optimized


def _isolate_source(source: Path) -> str:
    """Return a code object's C++ with its names and macros scoped, since all define the same helpers."""
    text, namespace = source.read_text("utf-8"), f"of_{source.stem}"
    functions = re.findall(r"void (\w+)\(\);", source.with_suffix(".h").read_text("utf-8"))
    macros = set(re.findall(r"^\s*#\s*define\s+(\w+)", text, re.MULTILINE))
    lines = [
        *INCLUDE_PATTERN.findall(text),
        *(f'#pragma push_macro("{name}")' for name in macros),
        f"namespace {namespace} {{\n{INCLUDE_PATTERN.sub('', text)}\n}}",
        *(f'#pragma pop_macro("{name}")' for name in macros),
        *(f"void {name}() {{ {namespace}::{name}(); }}" for name in functions),
    ]
    return "\n".join(lines) + "\n"
