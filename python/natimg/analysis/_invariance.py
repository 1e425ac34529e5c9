"""How little each layer's responses change when an image is moved, turned, scaled or altered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.fft import fft2, fftfreq, ifft2
from scipy.ndimage import map_coordinates

from natimg._data.geometry import RGB, Geometry
from natimg._data.loading import load_images
from natimg._data.patches import sample_patches
from natimg._data.sample_photographs import sample_crops
from natimg._models.random_twin import has_twin, random_twin
from natimg._utils.limits import MAX_PATCH_SIDE, check_count
from natimg._utils.types import Array, Seed
from natimg.analysis._extractors import opened, usual_layers
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._numbers import ratio
from natimg.analysis._subject import Subject, Target, as_subject
from natimg.layers._image_scaling import contrast

AMOUNTS: dict[str, tuple[float, ...]] = {
    "shift": (1, 2, 4, 8),  # pixels
    "rotation": (10, 20, 45),  # degrees
    "scale": (1.1, 1.25, 1.5),
    "phase": (45, 90, 180),  # degrees, at every frequency
    "contrast": (0.5, 0.25, 0.125),
}
_ROOM = 1.5  # a crop's side over the field's, so that no change brings its edge into view
_CONTRAST = 0.5  # within tiles, as the probes' stimuli are measured


@dataclass(frozen=True, repr=False)
class Invariance:
    """What `invariance` gives. Print it for a table."""

    layers: list[Any]
    amounts: dict[str, tuple[float, ...]]
    tolerance: dict[str, Array]
    selectivity: Array
    twin: "Invariance | None" = None

    def __repr__(self) -> str:
        headings = [f"{name} {amounts[1]:g}" for name, amounts in self.amounts.items()]
        rows = [["layer", *headings, "selectivity"]]
        for number, layer in enumerate(self.layers):
            name = "output" if layer is None else layer
            for label, found in ((f"{name}", self), (f"{name}, random", self.twin)):
                if found is not None:
                    values = [own[number, 1] for own in found.tolerance.values()]
                    rows.append(
                        [label, *(f"{v:.2f}" for v in (*values, found.selectivity[number]))]
                    )
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def invariance(
    target: Target,
    images: Any = None,
    *,
    shape: Shape | None = None,
    layer: LayerKey | Sequence[LayerKey] | None = None,
    n_images: int = 100,
    twin: Any = True,
    rng: Seed = 0,
) -> Invariance:
    """Each layer's tolerance to changes of an image, and its selectivity among images.

    A unit's tolerance is the concordance of its responses to some crops with those to the same
    crops after a change: 1 if they are equal, and 0 if they are unrelated. Unlike a correlation, it
    also falls if they only get weaker. Pooling makes any network tolerant, and a unit that ignores
    its input is the most tolerant of all, so read it beside the selectivity and the random twin.

    Parameters
    ----------
    target, shape
        As in `gabor_responses`.
    images : what `load_images` takes, optional
        The crops are cut from these, or by default from five photographs in scikit-image.
    layer : int or str, or a sequence of them, optional
        By default all of a model's layers of units.
    n_images : int
        The number of crops.
    twin : bool, or a model
        Whether to measure the target's `neural.random_twin` too, or the twin to use.
    rng : int or Generator

    Returns
    -------
    Invariance
        `amounts` has, by name, the sizes of the changes: a "shift" in pixels, a "rotation" in
        degrees, an enlargement in "scale", a change of every frequency's "phase" in degrees, of
        which 180 is the negative, and a factor on the "contrast". `tolerance` has, by the same
        names, the mean over units as (layers, amounts). `selectivity` is each layer's mean lifetime
        sparseness: 0 for a unit that responds alike to all crops, and 1 if it responds to only one.
        `layers` names the rows, and `twin` is a result of this kind, or None.

    References
    ----------
    N. Rust and J. DiCarlo (2010), Selectivity and tolerance both increase as visual information
    propagates from cortical area V4 to IT.

    Examples
    --------
    >>> found = analysis.invariance(model, layer=[1, 2])
    >>> simple, complex_cells = found.tolerance["phase"][:, -1].round(1)
    >>> float(simple), float(complex_cells)
    (-1.0, 1.0)
    """
    check_count("n_images", n_images, 100_000, low=10)
    target = opened(target)
    given: Any = layer if isinstance(layer, list | tuple | range) else [layer]
    layers = usual_layers(target) if layer is None else list(given)
    if not layers:
        raise ValueError("layer must name at least one layer")
    rng = np.random.default_rng(rng)
    subjects = [as_subject(target, shape, each, raw=True) for each in layers]
    widest = max((subject.geometry for subject in subjects), key=lambda each: max(each.sides))
    crops = _crops(images, n_images, widest, rng)
    if twin is True:
        twin = random_twin(target, rng) if has_twin(target) else None
    of_twin = None
    if twin:
        of_twin = _measured(layers, [as_subject(twin, shape, k, raw=True) for k in layers], crops)
    return _measured(layers, subjects, crops, of_twin)


def _crops(images: Any, n: int, widest: Geometry, rng: np.random.Generator) -> Array:
    """(n, side, side, channels), about zero."""
    side = round(_ROOM * max(widest.sides)) + 2 * int(max(AMOUNTS["shift"]))
    if images is None:
        crops = sample_crops(n, side, widest.channels, rng)
    else:
        opened = load_images(images, color=widest.channels >= RGB)
        crops = sample_patches(opened, n, min(side, MAX_PATCH_SIDE), rng)
        crops = crops.reshape(*crops.shape[:3], -1)
    return _CONTRAST * (crops - crops.mean()) / (contrast(crops) or 1)


def _measured(
    layers: list[Any], subjects: list[Subject], crops: Array, twin: Invariance | None = None
) -> Invariance:
    originals = [_responses(subject, crops) for subject in subjects]
    tolerance = {}
    for name, amounts in AMOUNTS.items():
        by_amount = []
        for amount in amounts:
            changed = _CHANGES[name](crops, amount)
            pairs = zip(originals, (_responses(subject, changed) for subject in subjects))
            by_amount.append([_concordance(*pair) for pair in pairs])
        tolerance[name] = np.transpose(by_amount)
    selectivity = np.array([_sparseness(responses) for responses in originals])
    return Invariance(layers, dict(AMOUNTS), tolerance, selectivity, twin)


def _responses(subject: Subject, crops: Array) -> Array:
    """To the middle of each crop, which a model of video sees as a still."""
    field = subject.geometry
    top, left = ((crops.shape[1] - side) // 2 for side in field.sides)
    middles = crops[:, None, top : top + field.rows, left : left + field.columns]
    stimuli = np.broadcast_to(middles, (len(crops), *field.full_shape))
    return subject(np.ascontiguousarray(stimuli, np.float32)).astype(float)


def _concordance(before: Array, after: Array) -> float:
    """Lin's coefficient, as a mean over the units that vary."""
    covariance = np.mean((before - before.mean(axis=0)) * (after - after.mean(axis=0)), axis=0)
    apart = before.var(axis=0) + after.var(axis=0) + (before - after).mean(axis=0) ** 2
    return _mean_over_units(ratio(2 * covariance, apart))


def _sparseness(responses: Array) -> float:
    """That of Vinje and Gallant (2000), for the responses' magnitudes."""
    evenness = ratio(np.abs(responses).mean(axis=0) ** 2, np.mean(responses**2, axis=0))
    return _mean_over_units((1 - evenness) / (1 - 1 / len(responses)))


def _mean_over_units(values: Array) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


# ---- The changes, each about a crop's middle ----


def _warped(crops: Array, factor: complex) -> Array:
    """Turned and enlarged, as the complex plane is by that factor."""
    middle = (crops.shape[1] - 1) / 2
    down, right = np.indices(crops.shape[1:3]) - middle
    sources = (right + 1j * down) / factor
    places = [middle + sources.imag, middle + sources.real]
    planes = np.moveaxis(crops, -1, 1).reshape(-1, *crops.shape[1:3])
    warped = np.array([map_coordinates(plane, places, mode="mirror") for plane in planes])
    return np.moveaxis(warped.reshape(len(crops), -1, *crops.shape[1:3]), 1, -1)


def _shifted(crops: Array, pixels: float) -> Array:
    """Half of the crops go across, and half down."""
    shifted = np.roll(crops, int(pixels), axis=2)
    shifted[1::2] = np.roll(crops[1::2], int(pixels), axis=1)
    return shifted


def _with_other_phases(crops: Array, degrees: float) -> Array:
    down, across = np.meshgrid(*map(fftfreq, crops.shape[1:3]), indexing="ij")
    side_of_plane = np.where(across == 0, np.sign(down), np.sign(across))
    turns = np.exp(1j * np.radians(degrees) * side_of_plane)[..., None]
    return ifft2(turns * fft2(crops, axes=(1, 2)), axes=(1, 2)).real


def _fainter(crops: Array, factor: float) -> Array:
    means = crops.mean(axis=(1, 2), keepdims=True)
    return means + factor * (crops - means)


_CHANGES: dict[str, Callable[[Array, float], Array]] = {
    "shift": _shifted,
    "rotation": lambda crops, degrees: _warped(crops, np.exp(1j * np.radians(degrees))),
    "scale": _warped,
    "phase": _with_other_phases,
    "contrast": _fainter,
}
