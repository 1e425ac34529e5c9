"""Sphinx's settings. `make docs` builds the site from these pages, the examples and docstrings."""

import os
import re
import sys
from importlib.metadata import version as version_of
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

project = "natimg"
release = version_of("natimg")
copyright = "2026, the natimg developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 3

html_theme = "pydata_sphinx_theme"
html_title = "natimg"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_sourcelink = False
html_sidebars = {"**": ["pages.html"]}
html_theme_options = {"navbar_center": [], "secondary_sidebar_items": ["page-toc"]}

default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give shapes, which say more
autosummary_ignore_module_all = False
autosummary_imported_members = True
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

os.environ["COLUMNS"] = "90"  # of the commands' help
os.environ["TQDM_DISABLE"] = "1"  # or each state of a progress bar would be printed
EXAMPLES = [
    *(
        "hierarchy",
        "classic_models",
        "three_layer_paper",
        "two_layer_paper",
        "own_model",
        "isa",
        "cortex",
        "probe_your_network",
    ),
    *("depth", "color", "video", "whole_images", "classify_images", "restoration"),
    *("compare_estimators", "with_pytorch", "with_plenoptic", "with_deepinv", "embedding"),
]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": ExplicitOrder([f"{name}.py" for name in EXAMPLES]),
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": (),
}


def link_to_the_gallery(app, page, source):
    """In the repository a page links to an example's script, and on the site to its pictures."""
    source[0] = re.sub(r"\]\(\.\./\.\./examples/(\w+)\.py\)", r"](../gallery/\1.rst)", source[0])


def setup(app):
    sys.path.append(str(Path(__file__).parent))
    from command_reference import CommandReference

    app.add_directive("natimg-commands", CommandReference)
    app.connect("source-read", link_to_the_gallery)
