"""Writing a report's files."""

import csv
import io
import json
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from natimg._base.report_folder import PAGE, check_report_folder, replace_report
from natimg._base.threads import serial_blas
from natimg._base.types import PathLike
from natimg._models.deep_prior import DeepPrior
from natimg._models.layered import LayeredModel
from natimg._report.figures import Movie, Parts
from natimg._report.plates import STATISTICS, sections
from natimg._report.prior import PriorContents
from natimg._report.rendering import STYLE, render_all
from natimg._report.tables import Headline, headlines, unit_columns, unit_rows
from natimg.analysis._summary import Findings


def write_report(
    model: LayeredModel | DeepPrior,
    patches: Any,
    out: PathLike,
    *,
    title: str = "",
    source: str = "",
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


class ModelContents:
    """What a report shows of a model of patches."""

    def __init__(self, model: LayeredModel, patches: Any) -> None:
        self._found = Findings(model, patches)
        self.is_compared = bool(self._found.upper)
        self.columns = unit_columns(self._found)

    def sections(self) -> dict[str, Parts]:
        return sections(self._found)

    def summary(self) -> dict[str, Any]:
        return self._found.summary()

    def headlines(self, summary: dict[str, Any]) -> list[tuple[Headline, str]]:
        return list(headlines(summary, self._found.depth))

    def rows(self) -> list[dict[str, Any]]:
        return list(unit_rows(self._found))


def compose_report(
    model: LayeredModel | DeepPrior, patches: Any, title: str, source: str
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The summary, and the content of each file."""
    found: PriorContents | ModelContents
    if isinstance(model, DeepPrior):
        found = PriorContents(model, patches)
    else:
        found = ModelContents(model, patches)
    parts = found.sections()
    shown: list[dict[str, Any]] = []
    summary: dict[str, Any] = {}

    def figures() -> Iterator[Figure | Movie]:
        # The statistics are ready soonest, and keep the other cores busy while Gabors are fitted.
        for section in sorted(parts, key=lambda section: section != STATISTICS):
            for name, heading, caption, figure in parts[section]:
                shown.append(
                    {"section": section, "name": name, "title": heading, "caption": caption}
                )
                yield figure
        summary.update(found.summary())  # while the last figures are rendered

    with serial_blas(), matplotlib.style.context(STYLE):
        pictures = render_all(figures())
        table = io.StringIO()
        writer = csv.DictWriter(table, found.columns)
        writer.writeheader()
        writer.writerows(found.rows())
    outputs: dict[str, bytes] = {}
    for plate, picture in zip(shown, pictures):
        plate.update(picture._asdict())
        for ending, content in picture.files.items():
            outputs[f"figures/{plate['name']}.{ending}"] = content
    template = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=title or f"A {model._kind} model",
        source=source,
        description=model._outline(),
        n_patches=summary["n_patches"],
        headlines=found.headlines(summary),
        compared=found.is_compared,
        plates=sorted(shown, key=lambda plate: list(parts).index(plate["section"])),
        settings=model._settings(),
        version=version("natimg"),
    )
    outputs["units.csv"] = table.getvalue().encode()
    outputs["summary.json"] = (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()
    outputs[PAGE] = page.encode("utf-8", "replace")
    return summary, outputs
