"""The statistics of the images themselves, as a section of a report or a page of their own."""

import json
from functools import cached_property
from typing import Any

import matplotlib.style
import numpy as np

from natimg import analysis, plot
from natimg._data.image_set import ImageSet
from natimg._report.figures import CaptionedFigures, as_chart, blank
from natimg._report.rendering import STYLE, Renderer
from natimg._report.templating import filled
from natimg._utils.report_folder import PAGE
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array
from natimg.analysis._statistics.faults import Fault
from natimg.analysis._statistics.outputs import (
    AFTER,
    BEFORE,
    ConditionalHistograms,
    Histograms,
    conditionals_of,
    histograms_of,
    standard_outputs,
)
from natimg.analysis._statistics.spectrum import PowerSpectrum

SECTION = "The images"
LABELS = {
    "n_images": "Images",
    "slope": "Slope of the power spectrum",
    "anisotropy": "Power at 0° and 90°, over that at 45° and 135°",
    "kurtosis": "Median excess kurtosis of the filters' outputs",
    "kurtosis_after_gain_control": "The same, after gain control",
    "dependence": "Correlation of magnitudes in the median pair of filters",
    "dependence_after_gain_control": "The same, after gain control",
}


class ImageStatistics:
    """With a model, the filters are its own, and they are shown `patches`."""

    def __init__(self, images: ImageSet, model: Any = None, patches: Array | None = None) -> None:
        self._images, self._model, self._patches = images, model, patches

    @cached_property
    def faults(self) -> list[Fault]:
        return analysis.check_images(self._images)

    @cached_property
    def _spectrum(self) -> PowerSpectrum:
        return analysis.power_spectrum(self._images)

    @cached_property
    def _outputs(self) -> tuple[Histograms, ConditionalHistograms]:
        outputs = standard_outputs(
            self._images if self._model is None else self._patches, self._model, 0
        )
        return histograms_of(outputs), conditionals_of(outputs)

    def numbers(self) -> dict[str, Any]:
        """By the keys of LABELS."""
        histograms, pairs = self._outputs
        found = [self._spectrum.slope, self._spectrum.anisotropy]
        found += [np.nanmedian(histograms.kurtosis[key]) for key in (BEFORE, AFTER)]
        found += [pairs.dependence[key][-1] for key in (BEFORE, AFTER)]
        plain = [round(float(value), 2) if np.isfinite(value) else None for value in found]
        return dict(zip(LABELS, [len(self._images), *plain]))

    def summary(self) -> dict[str, Any]:
        return self.numbers() | {
            "faults": {each.kind: each.images.tolist() for each in self.faults}
        }

    def figures(self) -> CaptionedFigures:
        histograms, pairs = self._outputs
        filters = (
            "Gabor filters with a wavelength of 4 pixels"
            if self._model is None
            else "the model's first filters"
        )
        yield (
            "power-spectrum",
            "The power spectrum",
            "In photographs, power falls about as the square of the frequency, and is highest for "
            "horizontal and vertical stripes. A flatter end means noise, and a steeper one blur.",
            plot.power_spectrum(self._spectrum, fig=blank(9.3, 2.8)),
        )
        yield (
            "output-histograms",
            "Heavy tails",
            f"The outputs of {filters}. A sharp peak and long tails show them to be sparse. Gain "
            "control divides each by the strength of all, and shows how much of that is contrast.",
            as_chart(plot.output_histograms, histograms),
        )
        yield (
            "conditional-histograms",
            "Dependence between filters",
            "A column of a panel is the histogram of one filter's output, given another's. A bow "
            "tie means that their magnitudes correlate, by r. Above is the most dependent of the "
            "uncorrelated pairs, and below the median one.",
            plot.conditional_histograms(pairs, fig=blank(5.6, 5.6)),
        )


def compose_statistics(found: ImageStatistics, source: str) -> dict[str, bytes]:
    """The content of each file."""
    with serial_blas(), matplotlib.style.context(STYLE), Renderer() as renderer:
        figures = renderer.submit(found.figures())
        files = {f"figures/{name}": content for name, content in renderer.files().items()}
    rows = [(LABELS[key], value) for key, value in found.numbers().items()]
    values = {"title": f"Statistics of {source}", "rows": rows, "faults": found.faults}
    files["summary.json"] = (json.dumps(found.summary(), indent=2, allow_nan=False) + "\n").encode()
    return files | {PAGE: filled("statistics.html.jinja", figures=figures, **values)}
