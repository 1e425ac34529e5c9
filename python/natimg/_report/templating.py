"""Filling in a page. Each is one file, with its style and script inside it."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup


def _source(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text("utf-8")


def filled(template: str, **values: Any) -> bytes:
    """All values are escaped, since some are users' names for their files."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template).render(
        **values, version=version("natimg"), verbatim=lambda name: Markup(_source(name))
    )
    return page.encode("utf-8", "replace")
