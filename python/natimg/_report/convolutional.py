"""What a report shows of a model of whole images: its units, its terms, and how it denoises."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import natcore
from natimg import analysis, plot
from natimg._data.geometry import RGB, Geometry
from natimg._data.luminance import luma
from natimg._data.rows import Rows
from natimg._models.energy_model import EnergyModel
from natimg._models.recipes.convolutional import centered_crops
from natimg._models.recipes.health import dead_units, problems_of
from natimg._report.contents import Check, Contents
from natimg._report.figures import (
    CaptionedFigure,
    CaptionedFigures,
    as_chart,
    blank,
    in_rows,
    on_sheet,
)
from natimg._report.photograph import photograph_for
from natimg._report.tables import Headline, written
from natimg._report.units import N_BEST, Units
from natimg._utils.limits import MAX_PATCH_SIDE
from natimg._utils.types import Array
from natimg.analysis._cortex.recording import even_sample, sampled_units
from natimg.analysis._distinct import distinct_best
from natimg.analysis._gabor_fits import GaborFits
from natimg.analysis._layers import POOL
from natimg.analysis._tuning import Tuning
from natimg.layers import Pool, Rectify
from natimg.layers._filters import conv_filters, first_conv_filters
from natimg.layers._image_scaling import contrast, in_batches
from natimg.layers._numbering import depth, with_papers_names
from natimg.layers._stacks import weights_of
from natimg.layers._terms import curves
from natimg.layers._window import (
    field_margin,
    field_side,
    total_stride,
)
from natimg.plot._canvas import BLUE, chart, in_rgb

_N_CROPS, _N_SEARCHED = 200, 1000  # for statistics, and for the best crops
_CANDIDATES_FOR_EACH = 6  # of the best pieces, since crops may overlap
_ASCENT_STEPS = 30
_SMALLEST_CROP = 16
_LEVELS = {"faint": 0.25, "medium": 1.0, "strong": 3.0}  # of noise, times the model's usual one
_POOLED_SHOWN, _POOLS_A_ROW = 5, 4
_WIDEST_SHOWN = 56  # pixels, about the middle of a field
_BEST_SHOWN, _UNITS_A_ROW, _MOST_UNITS = 5, 3, 24
_COLUMNS = ["layer", "unit", "slope", "active", "orientation", "frequency", "circular_variance"]
_FILTER_NOTE = "Its filter. Mid-gray is zero."
_INPUTS_NOTE = "Each number is its strongest weight on a unit below, over the largest of all."


class ConvolutionalContents(Contents):
    """All is measured on `stack_`, with crops in units of their contrast.

    A model of noisy images sees them with its usual noise.
    """

    first_columns: Sequence[str] = _COLUMNS
    is_compared = False

    def __init__(self, model: EnergyModel, patches: Any) -> None:
        self.model, self.stack = model, with_papers_names(model.stack_)
        self.deviation = model.noise_deviation_
        self.searched = self._crops_from(Rows(patches).sample(_N_SEARCHED, 0))
        self.crops = self.searched[even_sample(len(self.searched), _N_CROPS)]
        self._optima: dict[int, Array] = {}
        self._peaks: dict[int, tuple[Array, Array]] = {}
        self.noise = self._noise_like(self.crops)
        numbers = range(1, depth(self.stack) + 1)
        self.stacks = {number: self.stack.up_to(f"y{number}") for number in numbers}
        tops = {number: stack.layers[-1] for number, stack in self.stacks.items()}
        self.terms = {number: top.term for number, top in tops.items() if top.term is not None}
        self.rectified = [number for number in numbers if tops[number].kind == Rectify.kind]
        self.has_pools = [layer.kind for layer in self.stack.layers[2:3]] == [Pool.kind]
        self.upper = numbers[1:]
        self.probed_layers = [n for n in numbers if field_side(self.stacks[n]) <= MAX_PATCH_SIDE]
        _, rows, columns, channels = self.crops.shape
        crop = Geometry(rows=rows, columns=columns, channels=channels)
        self.photograph = photograph_for(crop, self.crops)

    def _crops_from(self, rows: Rows) -> Array:
        crop, n_channels = rows.geometry, self.stack.n_inputs
        allowed = (1, RGB) if n_channels == 1 else (n_channels,)
        is_still = crop is not None and crop.frames == 1 and crop.channels in allowed
        smallest = min(_SMALLEST_CROP, *(self.model.patch_shape_ or ())[:2])
        if crop is None or not is_still or min(crop.sides) < smallest:
            side = field_side(self.stack) + total_stride(self.stack)
            kind = "gray or RGB" if n_channels == 1 else f"{n_channels}-channel"
            raise ValueError(
                f"this model's report needs {kind} crops, best over {side} pixels wide; "
                f"got shape {rows.sample_shape}"
            )
        if self.model.mean_level_ is not None:
            crops = crop.unfold(rows.read())[:, 0]
            crops = crops if crop.channels == n_channels else luma(crops)
            return crops / self.model.contrast_
        crops = centered_crops(rows.read(), crop.sides, n_channels)
        return crops / (contrast(crops) or 1)

    def _noise_like(self, images: Array) -> Array:
        return self.deviation * np.random.default_rng(0).standard_normal(images.shape, np.float32)

    def layer_key(self, number: int) -> str:
        return self.model.stack_.layers[len(self.stacks[number].layers) - 1].name

    # ---- Measurements ----

    @cached_property
    def _maps(self) -> dict[int, Array]:
        """As (crops, rows, columns, units)."""
        forwards = {number: partial(natcore.forward, own) for number, own in self.stacks.items()}
        return {
            number: in_batches(own, self.crops + self.noise) for number, own in forwards.items()
        }

    @cached_property
    def _fits(self) -> GaborFits:
        return analysis.fit_gabors(self.model)

    def _denoised(self, noisy: Array) -> Array:
        scores = in_batches(lambda some: natcore.score(self.stack, some)[1], noisy)
        return noisy + self.deviation**2 * scores

    @cached_property
    def _tuning(self) -> dict[int, Tuning]:
        keys = {n: POOL if n == 2 and self.has_pools else self.layer_key(n) for n in self.upper}
        return {n: analysis.tuning_curves(self.model, layer=key) for n, key in keys.items()}

    @cached_property
    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"n_patches": len(self.crops)}
        for name, level in _LEVELS.items() if self.deviation else ():
            clean = self.crops / level
            errors = (self._denoised(clean + self.noise) - clean) / self.deviation
            figures[f"decibels_{name}"] = float(-10 * np.log10(np.mean(errors**2, dtype=float)))
        figures["gabor_r_squared"] = float(np.median(self._fits.r_squared))
        for number in self.rectified:
            is_active = self._maps[number] > 0
            figures[f"layer{number}_active"] = float(is_active.mean())
            figures[f"layer{number}_alive"] = float(is_active.any(axis=(0, 1, 2)).mean())
        return figures

    def headlines(self) -> list[tuple[Headline, str]]:
        labels = {}
        for name in _LEVELS if self.deviation else ():
            labels[f"decibels_{name}"] = f"Decibels that one step gains on {name} noise"
        labels["gabor_r_squared"] = "Median R² of Gabor fits to layer 1"
        for number in self.rectified:
            labels[f"layer{number}_active"] = f"Layer {number} above zero"
            labels[f"layer{number}_alive"] = f"Layer {number} alive"
        return [(Headline(key, label), written(self.figures[key])) for key, label in labels.items()]

    def health(self) -> list[Check]:
        checks = []
        if self.deviation:
            gain = self.figures["decibels_medium"]
            problems = [] if gain > 0 else ["a step up the density adds to the noise"]
            facts = [f"one step gains {gain:.1f} dB on medium noise"]
            checks.append(Check("Denoising", facts, problems))
        for number, maps in self._maps.items():
            outputs = maps.reshape(-1, maps.shape[-1])
            alive = f"{np.mean(~dead_units(outputs)):.0%} of {outputs.shape[1]} units alive"
            checks.append(Check(f"Layer {number}", [alive], problems_of(None, outputs, None)))
        return checks

    def _peaks_of(self, number: int) -> tuple[Array, Array]:
        """Each unit's largest output in each crop, and its place, both as (crops, units)."""
        if number not in self._peaks:
            below = self.stacks[number]
            down, across = (_inner_places(below, side) for side in self.searched.shape[1:3])
            rows, columns = (each.ravel() for each in np.meshgrid(down, across, indexing="ij"))

            def peaks(crops: Array) -> Array:
                inner = natcore.forward(below, crops + self._noise_like(crops))[:, rows, columns]
                best = inner.argmax(axis=1)
                return np.stack([inner.max(axis=1), rows[best], columns[best]], axis=-1)

            found = in_batches(peaks, self.searched)
            self._peaks[number] = found[..., 0], found[..., 1:].astype(int)
        return self._peaks[number]

    def _best_fields(self, number: int, units: Array, n: int) -> Array:
        """(units, n, side, side, 1 or 3): the pixels that excite each most, from other crops."""
        below, (heights, places) = self.stacks[number], self._peaks_of(number)
        whole, sides = field_side(below), np.array(self.searched.shape[1:3])
        side = min(whole, _WIDEST_SHOWN, *sides)
        field = Geometry(rows=int(side), columns=int(side), channels=self.searched.shape[3])
        runs = []
        for unit in units:
            crops = np.argsort(-heights[:, unit])[: _CANDIDATES_FOR_EACH * n]
            starts = total_stride(below) * places[crops, unit] - field_margin(below)
            corners = np.clip(starts + (whole - side) // 2, 0, sides - side)
            fields = np.array(
                [
                    self.searched[crop, top : top + side, left : left + side]
                    for crop, (top, left) in zip(crops, corners)
                ]
            )
            (chosen,) = distinct_best(np.arange(len(fields))[None], fields, field, n)
            runs.append(as_pictures(fields[chosen]).astype(np.float32))
        return np.array(runs)

    def _optimal(self, number: int) -> Array:
        """As pictures, for the units that the page has details of."""
        if number not in self._optima:
            units = sampled_units(self.stacks[number].n_outputs).tolist()
            options: dict[str, Any] = {"units": units, "n_steps": _ASCENT_STEPS}
            found = analysis.optimal_images(self.model, layer=self.layer_key(number), **options)
            self._optima[number] = as_pictures(found)
        return self._optima[number]

    # ---- The table of units ----

    def _units(self) -> list[Units]:
        layers = [self._first_units()]
        for number in self.upper:
            layers.append(self._upper_units(number, n_below=len(layers[-1])))
        assert self.photograph is not None
        for layer in layers:
            maps = natcore.forward(self.stacks[layer.number], self.photograph.frames)[0]
            layer.maps = np.abs(np.moveaxis(maps, -1, 0)[layer.detailed])
            layer.best = self._best_fields(layer.number, layer.detailed, N_BEST)[:, :, None]
        for layer in layers[1:]:
            layer.pictures = self._optimal(layer.number)[:, None]
            layer.pictures_note = "Its optimal image. Mid-gray is the background."
        return layers

    def _first_units(self) -> Units:
        """After `Polarities`, each filter has a unit for either sign."""
        fits, filters = self._fits, as_pictures(first_conv_filters(self.stack))
        signs = [1, -1][: self.stacks[1].n_outputs // len(filters)]
        values = {"orientation": fits.orientation, "frequency": fits.frequency}
        values["gabor_r_squared"] = fits.r_squared
        columns = {name: np.tile(own, len(signs)) for name, own in values.items()}
        first = Units(1, columns, pictures_note=_FILTER_NOTE)
        first.pictures = np.concatenate([sign * filters for sign in signs])[first.detailed, None]
        return first

    def _slopes(self, number: int) -> Array:
        """What log p gains as each unit's output rises from 0 to 1."""
        return np.diff(curves(self.terms[number], np.arange(2)))[:, 0]

    def _upper_units(self, number: int, n_below: int) -> Units:
        tuning, weights = self._tuning[number], weights_of(self.stack, number)
        columns = {"slope": self._slopes(number)} if number in self.terms else {}
        columns |= {
            "active": np.mean(self._maps[number] > 0, axis=(0, 1, 2)),
            "orientation": tuning.best_orientation,
            "frequency": tuning.best_frequency,
            "circular_variance": tuning.circular_variance,
        }
        reads_units_below = weights.shape == (len(tuning.circular_variance), n_below)
        inputs = weights if reads_units_below else self._inputs(number)
        return Units(number, columns, inputs, _INPUTS_NOTE)

    def _filters(self, number: int) -> Array | None:
        """(units, side, side, units below), if each unit has a filter of its own."""
        filters, n_units = conv_filters(self.stack, number), self.stacks[number].n_outputs
        if filters is None or n_units not in (len(filters), 2 * len(filters)):
            return None
        return np.concatenate([filters, -filters])[:n_units]

    def _inputs(self, number: int) -> Array | None:
        """Each unit's weights on those below, each at the place where it is largest."""
        filters = self._filters(number)
        if filters is None:
            return None
        by_place = filters.reshape(len(filters), -1, filters.shape[-1])
        return np.take_along_axis(by_place, np.abs(by_place).argmax(axis=1)[:, None], 1)[:, 0]

    # ---- Figures ----

    def sections(self) -> dict[str, CaptionedFigures]:
        listed = {"Denoising": self._denoising()} if self.deviation else {}
        listed["Layers 1 and 2" if self.has_pools else "Layer 1"] = self._lower()
        for number in self.upper[self.has_pools :]:
            listed[f"Layer {number}"] = self._higher(number)
        return listed | {"The energy": self._energy_figures()}

    def _denoising(self) -> CaptionedFigures:
        assert self.photograph is not None
        clean = self.photograph.frames.astype(np.float32)
        noisy = clean + self._noise_like(clean)
        pictures = np.concatenate([clean, noisy, self._denoised(noisy)])
        yield (
            "denoising",
            "One step on medium noise",
            "From the left: a sample photograph, the same with the noise that the model usually "
            "sees, and that after one step up the log density.",
            sheet_of(as_pictures(pictures.clip(clean.min(), clean.max())), columns=3, signed=False),
        )

    def _lower(self) -> CaptionedFigures:
        filters = as_pictures(first_conv_filters(self.stack))
        stride = total_stride(self.stacks[1])
        places = "at every pixel" if stride == 1 else f"at places {stride} pixels apart"
        yield (
            "filters",
            "Layer 1",
            f"Each filter, with zero at mid-gray. It is applied {places}.",
            sheet_of(filters, columns=20, signed=True),
        )
        if RGB in self.model.channels_[1:]:
            in_color = first_conv_filters(self.model.to_stack(channels=RGB))
            yield (
                "color-filters",
                "Layer 1 of the color form",
                "A gray filter sees only brightness.",
                sheet_of(in_color, columns=20, signed=True),
            )
        if self.has_pools:
            pooling = self.stack.layers[2].learned["weights"]
            strengths = pooling * np.sum(filters**2, axis=(1, 2, 3))
            strongest = filters[np.argsort(-strengths, axis=1)[:, :_POOLED_SHOWN]]
            yield (
                "pools",
                "What layer 2 pools",
                "Each run is the strongest filters of one unit, in reading order.",
                in_runs(strongest, _POOLS_A_ROW, signed=True),
            )
            yield self._tuning_figure(2)

    def _tuning_figure(self, number: int) -> CaptionedFigure:
        return (
            f"tuning-{number}",
            f"Tuning of layer {number}",
            "Responses to gratings: a line for each unit, and the median in orange.",
            plot.tuning(self._tuning[number], fig=blank(9.6, 2.8)),
        )

    def _higher(self, number: int) -> CaptionedFigures:
        units = np.arange(min(self._maps[number].shape[3], _MOST_UNITS))
        runs = self._best_fields(number, units, _BEST_SHOWN)
        side = runs.shape[2]
        yield (
            f"layer{number}",
            f"What excites layer {number}",
            f"Each run is the {side} x {side} pixels that excite one unit most, from different "
            f"crops, for the first {len(runs)} units. They are shown without any added noise.",
            in_runs(runs, _UNITS_A_ROW, signed=False),
        )
        yield self._tuning_figure(number)

    def _energy_figures(self) -> CaptionedFigures:
        linear = [n for n in self.rectified if n in self.terms and self.terms[n].phi == "log"]
        for rank, number in enumerate(n for n in self.terms if n not in linear):
            yield (
                f"nonlinearities-{number}" if rank else "nonlinearities",
                f"What layer {number} adds to the log density",
                "A line for each unit. Any higher layers add more, from the same outputs.",
                as_chart(self._draw_curves, number),
            )
        if linear:
            yield (
                "slopes",
                "What the rectified layers add",
                "Each unit adds its output times a slope. Above zero, its pattern is likely.",
                as_chart(self._draw_slopes, linear),
            )
        meaning = "The loss is the share of the noise's variance that one step leaves."
        yield (
            "training",
            "Training",
            meaning if self.deviation else "The objective's loss in each stage.",
            in_rows(plot.training, self.model),
        )

    def _draw_curves(self, number: int, ax: Any) -> Any:
        low, high = np.quantile(self._maps[number], [0.001, 0.999])
        outputs = np.linspace(min(low, 0), high, 100)
        values = curves(self.terms[number], outputs) - curves(self.terms[number], np.zeros(1))
        chart(ax, xlabel="output", ylabel="log density, nats")
        return ax.plot(outputs, values.T, color=BLUE, lw=0.7, alpha=0.5)

    def _draw_slopes(self, numbers: list[int], ax: Any) -> Any:
        chart(ax, xlabel="layer", ylabel="slope, nats", xticks=numbers)
        for number in numbers:
            slopes = np.sort(self._slopes(number))
            ax.plot(number + np.linspace(-0.3, 0.3, len(slopes)), slopes, ".", color=BLUE, ms=3)
        return ax


def _inner_places(stack: natcore.Stack, length: int) -> Array:
    """Along an axis, those whose fields lie within a crop, or else nearest to its middle.

    Near an edge, a unit responds to the padding as much as to the image.
    """
    starts = np.arange(0, length, total_stride(stack)) - field_margin(stack)
    overhangs = np.maximum(np.maximum(-starts, starts + field_side(stack) - length), 0)
    return np.flatnonzero(overhangs == overhangs.min())


def as_pictures(images: Array) -> Array:
    """(n, rows, columns, 1 or 3), from images with any number of channels or no axis for them."""
    images = images.reshape(*images.shape[:3], -1)
    _, rows, columns, channels = images.shape
    return in_rgb(images, Geometry(rows=rows, columns=columns, channels=channels))[:, 0]


def sheet_of(pictures: Array, columns: int, signed: bool) -> Figure:
    return on_sheet(plot.images, pictures[:, None], columns=columns, signed=signed)


def in_runs(runs: Array, runs_a_row: int, signed: bool) -> Figure:
    """(runs, pictures, height, width, channels), with a gap after each run."""
    with_gaps = np.pad(runs, [(0, 0), (0, 1), (0, 0), (0, 0), (0, 0)])
    pictures = with_gaps.reshape(-1, *runs.shape[2:])
    return sheet_of(pictures, runs_a_row * with_gaps.shape[1], signed)
