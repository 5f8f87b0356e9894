"""The site's first page and table of contents, both taken from the README."""

import re
from pathlib import Path

from sphinx.application import Sphinx

README = Path(__file__).resolve().parents[2] / "README.md"


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Give a page a hidden toctree of the pages that it links to. Written out, it would be noise in plain Markdown."""
    if page == "index":
        app.env.note_dependency(README)
        source[0] = re.sub(r"\]\((?!http|#)", "](../", README.read_text("utf-8")).replace("](../docs/", "](")
    if page in ("index", "reference"):
        links = re.findall(r"\]\((\w[\w/-]*)\.(?:md|rst)", source[0])
        children = list(dict.fromkeys(reversed(links)))[::-1]  # the table of pages is where each is named last
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *children, "```", ""])


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_contents)
    return {"parallel_read_safe": True}
