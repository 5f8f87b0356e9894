"""The tables of generated pages."""

from collections.abc import Collection, Iterable


def format_markdown_table(header: Collection[object], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
