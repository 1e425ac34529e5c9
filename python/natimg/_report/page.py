"""Writing a report's files."""

import base64
import csv
import io
import json
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from PIL import Image

from natimg._base.report_folder import PAGE, check_report_folder, replace_report
from natimg._base.threads import serial_blas
from natimg._base.types import PathLike
from natimg._models.layered import LayeredModel
from natimg._report.figures import rendered
from natimg._report.plates import plates
from natimg._report.tables import UNIT_COLUMNS, headlines, unit_rows
from natimg.analysis._summary import Findings

_FORMATS = ("pdf", "png")
_STYLE: Any = ["default", {"pdf.fonttype": 42, "font.size": 9}]  # TrueType, as journals ask


def write_report(
    model: LayeredModel, patches: Any, out: PathLike, *, title: str = "", source: str = ""
) -> dict[str, Any]:
    """Write report.html, summary.json, units.csv and figures/ into the folder `out`.

    Up to 10,000 of `patches` are used; they should be ones that the model was not trained on.
    `title` and `source` name the model and the data on the page. Returns the summary.

    An earlier report is replaced, whole or not at all. No other file is lost: one that has the
    name of ours is renamed, with a warning.
    """
    check_report_folder(Path(out))
    summary, contents = compose_report(model, patches, title, source)
    replace_report(Path(out), contents)
    return summary


def compose_report(
    model: LayeredModel, patches: Any, title: str, source: str
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The summary, and the content of each file."""
    found = Findings(model, patches)
    outputs: dict[str, bytes] = {}
    shown = []
    with serial_blas(), matplotlib.style.context(_STYLE):
        summary = found.summary()
        for plate in plates(found):
            for kind in _FORMATS:
                outputs[f"figures/{plate.name}.{kind}"] = rendered(plate.figure, kind)
            picture = _for_the_page(outputs[f"figures/{plate.name}.png"])
            shown.append({**plate._asdict(), **picture, "figure": None})
        table = io.StringIO()
        writer = csv.DictWriter(table, UNIT_COLUMNS)
        writer.writeheader()
        writer.writerows(unit_rows(found))
    template = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=title or f"A {model._kind} model",
        source=source,
        description=model._outline(),
        n_patches=summary["n_patches"],
        headlines=list(headlines(summary, found.depth)),
        compared=bool(found.upper),
        plates=shown,
        settings=model._settings(),
        version=version("natimg"),
    )
    outputs["units.csv"] = table.getvalue().encode()
    outputs["summary.json"] = (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()
    outputs[PAGE] = page.encode("utf-8", "replace")
    return summary, outputs


def _for_the_page(png: bytes) -> dict[str, Any]:
    content = io.BytesIO()
    with Image.open(io.BytesIO(png)) as picture:
        picture.convert("RGB").save(content, "WEBP", quality=88, method=2)
        width, height = picture.size
    return {"webp": base64.b64encode(content.getvalue()).decode(), "width": width, "height": height}
