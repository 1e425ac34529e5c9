"""Writing a report's files."""

import base64
import csv
import io
import json
import re
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure
from PIL import Image

from natimg._base.files import check_writable, replacing
from natimg._base.threads import serial_blas
from natimg._base.types import PathLike
from natimg._models.layered import LayeredModel, check_layered
from natimg._report.plates import plates
from natimg._report.tables import UNIT_COLUMNS, headlines, unit_rows
from natimg.analysis._summary import Findings

_DPI = 200
_FORMATS = ("pdf", "png")
_STYLE: Any = ["default", {"pdf.fonttype": 42, "font.size": 9}]  # TrueType, as journals ask


def write_report(
    model: LayeredModel, patches: Any, out: PathLike, *, title: str = "", source: str = ""
) -> dict[str, Any]:
    """Write report.html, summary.json, units.csv and figures/ into the folder `out`.

    Up to 10,000 of `patches` are used; they should be ones that the model was not trained on.
    `title` and `source` name the model and the data on the page. Returns the summary.
    """
    check_layered(model)
    found, folder = Findings(model, patches), Path(out)
    if folder.is_file():
        raise NotADirectoryError(f"{out} is a file, and a report needs a folder")
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    check_writable(folder / "report.html")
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
        headlines=list(headlines(summary)),
        compared=found.is_deep,
        plates=shown,
        settings=model._settings(),
        version=version("natimg"),
    )
    outputs["units.csv"] = table.getvalue().encode()
    outputs["summary.json"] = (json.dumps(summary, indent=2) + "\n").encode()
    outputs["report.html"] = page.encode("utf-8", "replace")
    stale = _earlier_figures(folder) - outputs.keys()
    for name, content in outputs.items():
        with replacing(folder / name) as file:
            file.write(content)
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return summary


def _earlier_figures(folder: Path) -> set[str]:
    """The files of a report that is being replaced. The user's own files are not among them."""
    page = folder / "report.html"
    text = page.read_text("utf-8", "replace") if page.exists() else ""
    names = re.findall(r'<figure id="([\w-]+)"', text)
    return {f"figures/{name}.{kind}" for name in names for kind in _FORMATS}


def rendered(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=_DPI)
    return content.getvalue()


def _for_the_page(png: bytes) -> dict[str, Any]:
    content = io.BytesIO()
    with Image.open(io.BytesIO(png)) as picture:
        picture.convert("RGB").save(content, "WEBP", quality=88, method=2)
        width, height = picture.size
    return {"webp": base64.b64encode(content.getvalue()).decode(), "width": width, "height": height}
