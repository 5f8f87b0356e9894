"""Reading and formatting TOML files, and calling functions with the tables in them.

A file only selects functions and classes from fixed lists, so reading one executes none of its text.
"""

import inspect
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from retina_sim.core.errors import InputError
from retina_sim.core.signatures import resolve_annotations
from retina_sim.core.validation import lower_keys, normalize_table, validate_value
from retina_sim.io.paths import FileError, prefix_errors_with_path, validate_input_file

FORMAT_VERSION = 1
MAX_INLINE_ROWS = 32  # of a table of numbers, such as a morphology's points


def read_toml(path: str | Path) -> dict[str, Any]:
    """Return a file's top-level table without its key "format", which must be `FORMAT_VERSION`."""
    path = validate_input_file(path)
    with prefix_errors_with_path(path, "not UTF-8 text; save it as UTF-8", UnicodeError):
        text = path.read_text("utf-8-sig")
    with prefix_errors_with_path(path, "not valid TOML", tomllib.TOMLDecodeError, RecursionError):
        table = lower_keys(tomllib.loads(text))
        if (version := table.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(f"has format = {version!r}, but this release reads only format = {FORMAT_VERSION}")
    return table


def reject_interventions(table: Mapping[str, Any], content: str) -> None:
    """Raise `InputError` if `table`, which describes a `content` such as "circuit", has [[interventions]]."""
    if "interventions" in table:
        raise InputError(
            f"[[interventions]] are not part of a {content}; put them in a file of their own, for --interventions or "
            "rs.io.load_interventions, or at the top level of a sweep's study"
        )


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Merge nested tables into one with dotted keys, so that `a.b = 1` and `"a.b" = 1` are equivalent."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flatten_table(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


@contextmanager
def prefix_errors_with_key(key: str) -> Iterator[None]:
    """Prefix the message of an `InputError` raised in the block with `key`."""
    try:
        yield
    except InputError as error:
        if not key or isinstance(error, FileError):
            raise
        raise InputError(f"{key}: {error}") from None


def validate_keywords(function: Callable[..., Any], table: Any) -> dict[str, Any]:
    """Convert `table` to validated keyword arguments of `function`, without calling it."""
    keywords, annotations = normalize_table(table, function), resolve_annotations(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is parameter.empty and name not in keywords:
            raise InputError(f"the key {name!r} is missing")
    return {name: validate_value(annotations[name], value, name) for name, value in keywords.items()}


def resolve_path(directory: Path, name: str) -> Path:
    """Return the absolute path for `name` in a file in `directory`. Backslashes separate components too."""
    return directory.absolute() / Path(name.replace("\\", "/")).expanduser()


def format_table(table: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_format_literal(value, is_multiline=True)}\n" for key, value in table.items())


def _format_literal(value: Any, is_multiline: bool = False) -> str:
    """Format `value` as inline TOML with one tap per line. tomli-w would put each list item on its own line."""
    import tomli_w

    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_format_literal(item, is_multiline)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        is_long = len(value) > MAX_INLINE_ROWS and isinstance(value[0], list)
        if is_multiline and (is_long or (len(value) > 1 and any(isinstance(item, dict) for item in value))):
            return "[\n" + "".join(f"    {_format_literal(item)},\n" for item in value) + "]"
        return f"[{', '.join(map(_format_literal, value))}]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip("\n")
