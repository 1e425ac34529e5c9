"""Writing a report's files."""

import json
from pathlib import Path
from typing import Any

import matplotlib.style

from natimg._data.loading import load_images
from natimg._data.patches import PatchStream
from natimg._data.rows import Rows
from natimg._models.energy_model import EnergyModel, is_convolutional
from natimg._report import cortex, statistics
from natimg._report.contents import Contents
from natimg._report.convolutional import ConvolutionalContents
from natimg._report.explorer import explorer_data
from natimg._report.model import ModelContents
from natimg._report.model_figures import STATISTICS
from natimg._report.rendering import STYLE, Renderer
from natimg._report.stagewise import StagewiseContents
from natimg._report.tables import AT_A_GLANCE
from natimg._report.templating import filled
from natimg._report.units import as_csv
from natimg._utils.report_folder import PAGE, check_report_folder, replace_report
from natimg._utils.threads import serial_blas
from natimg._utils.types import PathLike
from natimg.analysis._statistics.sources import image_set, in_gray, largest_tile
from natimg.analysis._statistics.spectrum import SMALLEST_SIDE
from natimg.analysis._summary import N_PATCHES


def write_report(
    model: EnergyModel,
    patches: Any,
    out: PathLike,
    *,
    title: str = "",
    source: str = "",
) -> dict[str, Any]:
    """Write report.html, summary.json, units.csv and figures/ into a folder.

    Parameters
    ----------
    model : fitted model
    patches : array or PatchStream
        Up to 10,000 are used, and they should be ones that the model was not trained on. The page
        shows some of them, and says so; its maps are of a sample photograph.
    out : path
        The folder. An earlier report in it is replaced, whole or not at all. No other file is lost:
        one that has the name of a report's file is renamed, with a warning.
    title, source : str
        The names of the model and of the data, for the page.

    Returns
    -------
    dict
        The content of summary.json.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 5000, 6, rng=0)
    >>> own = natimg.TwoLayerModel(12, n_steps=300, random_state=0).fit(small[1000:])
    >>> natimg.write_report(own, small[:1000], "report")["n_patches"]
    1000
    """
    check_report_folder(Path(out))
    summary, contents = compose_report(model, patches, title, source)
    replace_report(Path(out), contents)
    return summary


def contents_of(model: EnergyModel, patches: Any) -> Contents:
    if is_convolutional(model):
        kind = StagewiseContents if model.mean_level_ is not None else ConvolutionalContents
        return kind(model, patches)
    return ModelContents(model, patches)


def _statistics_for(found: Contents, patches: Any) -> statistics.ImageStatistics | None:
    """Of the images that a stream is cut from, or else of the patches, if large enough."""
    patch = Rows(patches).geometry if isinstance(patches, PatchStream) or found.photograph else None
    if patch is None:
        return None
    if isinstance(patches, PatchStream):
        images = image_set(patches)
    else:
        rows = Rows(patches).sample(N_PATCHES, 0).read()
        images = load_images(in_gray(patch.unfold(rows)[:, 0]), axes="nhw")
    if largest_tile(images) < SMALLEST_SIDE:
        return None
    if isinstance(found, ModelContents) and len(found.model.filters_) > 1:
        return statistics.ImageStatistics(images, found.model, found.found.patches)
    return statistics.ImageStatistics(images)


def compose_report(
    model: EnergyModel, patches: Any, title: str, source: str
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The summary, and the content of each file."""
    found = contents_of(model, patches)
    parts, of_images = found.sections(), _statistics_for(found, patches)
    if of_images:
        parts[statistics.SECTION] = of_images.figures()
    with serial_blas(), matplotlib.style.context(STYLE), Renderer() as renderer:
        # The statistics are ready soonest, and keep the other cores busy while Gabors are fitted.
        first_statistics = sorted(parts, key=lambda section: section != STATISTICS)
        sections = {section: renderer.submit(parts[section]) for section in first_statistics}
        cortex_figures = renderer.submit(
            cortex.figures(found.populations) if found.populations else []
        )
        summary, layers = found.summary(), found.units()
        if of_images:
            summary["images"] = of_images.summary()
        explorer = explorer_data(layers, found.photograph)
        outputs = {f"figures/{name}": content for name, content in renderer.files().items()}
    outputs["units.csv"] = as_csv(layers, found.first_columns)
    outputs["summary.json"] = (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()
    outputs[PAGE] = filled(
        "report.html.jinja",
        title=title or f"A {model.kind} model",
        source=source,
        description=model.describe(),
        n_patches=summary["n_patches"],
        shows_patches=found.photograph is not None,
        health=found.health(),
        headlines=found.headlines(),
        at_a_glance=AT_A_GLANCE,
        compared=found.is_compared,
        populations=found.populations,
        cortex_figures=cortex_figures,
        sections={section: sections[section] for section in parts},
        faults={statistics.SECTION: of_images.faults} if of_images else {},
        explorer=explorer,
        settings=model.plain_params(),
    )
    return summary, outputs
