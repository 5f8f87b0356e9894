"""The manual as a site. Build it with `sphinx-build -W docs docs/_build/html`."""

import sys
import tomllib
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS / "_sphinx"))

project = "retina_sim"
release = tomllib.loads((DOCS.parent / "pyproject.toml").read_text("utf-8"))["project"]["version"]
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinxarg.ext",
    "sphinxcontrib.mermaid",
    "contents",
    "public_names",
]
exclude_patterns = ["_build", "_sphinx"]

# What GitHub's Markdown has, so that a page reads the same in both places.
myst_enable_extensions = ["alert", "dollarmath"]
myst_fence_as_directive = ["mermaid"]
myst_heading_anchors = 4

# The tests run each tutorial and leave its outputs in this cache. A tutorial that is not there is run by the build.
nb_execution_mode = "cache"
nb_execution_cache_path = str(DOCS / "_build/tutorials")
nb_execution_timeout = 600
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_output_stderr = "remove"  # progress bars

default_role = "literal"  # docstrings mark code with single backticks, as the pages do
autodoc_typehints = "none"  # they are put into words beside each parameter
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autosummary_generate = False
napoleon_attr_annotations = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

smartquotes = False  # which would turn --set into a dash
html_static_path = ["_sphinx/site.css"]
html_css_files = ["site.css"]
html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
