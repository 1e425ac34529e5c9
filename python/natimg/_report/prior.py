"""What a report shows of a convolutional prior: its units, its energy, and how well it denoises."""

from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import natcore
from natimg import analysis, plot
from natimg._data.geometry import RGB
from natimg._data.luminance import LUMA
from natimg._data.rows import Rows
from natimg._models.deep_prior import DeepPrior
from natimg._models.recipes.denoising import contrast
from natimg._models.recipes.health import dead_units, problems_of
from natimg._report.contents import Check, Contents
from natimg._report.figures import Parts, as_chart, blank, in_rows, on_sheet
from natimg._report.photograph import photograph_for
from natimg._report.tables import Headline, written
from natimg._report.units import N_BEST, Units
from natimg._utils.limits import MAX_PATCH_SIDE
from natimg._utils.types import Array
from natimg.analysis._gabor_fits import GaborFits
from natimg.analysis._layers import POOL
from natimg.analysis._tuning import Tuning
from natimg.layers._numbering import depth
from natimg.layers._stacks import layer_named, weights_of
from natimg.layers._terms import curves
from natimg.layers._window import field_margin, field_side, total_stride
from natimg.plot._canvas import BLUE, chart

_N_CROPS = 200
_LEVELS = {"faint": 0.25, "medium": 1.0, "strong": 3.0}  # of noise, times the crops' contrast
_POOLED_SHOWN, _POOLS_A_ROW = 5, 4
_BEST_SHOWN, _UNITS_A_ROW, _MOST_UNITS = 5, 3, 24
_COLUMNS = ["layer", "unit", "slope", "active", "orientation", "frequency", "circular_variance"]
_FILTER_NOTE = "Its filter. Mid-gray is zero."
_INPUTS_NOTE = "Each number is its weight on a unit below, summed over places, over the largest."


class PriorContents(Contents):
    """All is measured on the gray form, with crops in units of their contrast."""

    first_columns = _COLUMNS
    is_compared = False

    def __init__(self, prior: DeepPrior, patches: Any) -> None:
        self.model, self.stack = prior, prior._form(1)
        rows = Rows(patches).sample(_N_CROPS, 0)
        crop, side = rows.geometry, field_side(self.stack) + total_stride(self.stack)
        if crop is None or crop.frames > 1 or crop.channels not in (1, RGB) or crop.rows < 16:
            raise ValueError(
                f"a prior's report needs gray or RGB crops, best over {side} pixels wide; "
                f"got shape {rows.sample_shape}"
            )
        crops = crop.unfold(rows.read())[:, 0]
        gray = crops @ np.array(LUMA if crop.channels == RGB else [1], np.float32)
        gray -= gray.mean(axis=(1, 2), keepdims=True)
        self.crops = gray / (contrast(gray) or 1)
        self.noise = np.random.default_rng(0).standard_normal(gray.shape, np.float32)
        self.numbers = range(2, depth(self.stack) + 1)
        fields = {n: field_side(self.stack.up_to(f"y{n}")) for n in (1, *self.numbers)}
        self.probed_layers = [number for number, side in fields.items() if side <= MAX_PATCH_SIDE]
        self.photograph = photograph_for(crop.gray_still, self.crops)

    def _evaluated(self, stack: natcore.Stack, noisy: Array, wanted: str) -> Array:
        pieces = np.array_split(noisy[..., None], -(-len(noisy) // 16))
        found = (natcore.evaluate_images(stack, piece, **{wanted: True}) for piece in pieces)
        return np.concatenate([getattr(each, wanted) for each in found])

    @cached_property
    def _maps(self) -> dict[int, Array]:
        """At the medium level of noise, as (crops, rows, columns, units)."""
        noisy = self.crops + self.noise
        stacks = {n: self.stack.up_to(f"y{n}") for n in (1, *self.numbers)}
        return {n: self._evaluated(stack, noisy, "maps") for n, stack in stacks.items()}

    @cached_property
    def _fits(self) -> GaborFits:
        return analysis.fit_gabors(self.model)

    @cached_property
    def _denoised(self) -> dict[str, Array]:
        steps = {}
        for name, level in _LEVELS.items():
            noisy = self.crops / level + self.noise
            steps[name] = level * (noisy + self._evaluated(self.stack, noisy, "score")[..., 0])
        return steps

    @cached_property
    def _tuning(self) -> dict[int, Tuning]:
        layers: dict[int, Any] = {n: POOL if n == 2 else n for n in self.numbers}
        return {n: analysis.tuning_curves(self.model, layer=own) for n, own in layers.items()}

    def _term(self, number: int) -> natcore.Term:
        term = layer_named(self.stack, f"y{number}").term
        assert term is not None
        return term

    @cached_property
    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"n_patches": len(self.crops)}
        for name, level in _LEVELS.items():
            left = np.mean((self._denoised[name] - self.crops) ** 2, dtype=float) / level**2
            figures[f"decibels_{name}"] = float(-10 * np.log10(left))
        figures["gabor_r_squared"] = float(np.median(self._fits.r_squared))
        for number in self.numbers[1:]:
            is_active = self._maps[number] > 0
            figures[f"layer{number}_active"] = float(is_active.mean())
            figures[f"layer{number}_alive"] = float(is_active.any(axis=(0, 1, 2)).mean())
        return figures

    def headlines(self) -> list[tuple[Headline, str]]:
        labels = {
            f"decibels_{name}": f"Decibels that one step gains on {name} noise" for name in _LEVELS
        }
        labels["gabor_r_squared"] = "Median R² of Gabor fits to layer 1"
        for number in self.numbers[1:]:
            labels[f"layer{number}_active"] = f"Layer {number} above zero"
            labels[f"layer{number}_alive"] = f"Layer {number} alive"
        return [(Headline(key, label), written(self.figures[key])) for key, label in labels.items()]

    def health(self) -> list[Check]:
        gain = self.figures["decibels_medium"]
        problems = [] if gain > 0 else ["a step up the density adds to the noise"]
        checks = [Check("Denoising", [f"one step gains {gain:.1f} dB on medium noise"], problems)]
        for number, maps in self._maps.items():
            outputs = maps.reshape(-1, maps.shape[-1])
            alive = f"{np.mean(~dead_units(outputs)):.0%} of {outputs.shape[1]} units alive"
            checks.append(Check(f"Layer {number}", [alive], problems_of(None, outputs, None)))
        return checks

    def _units(self) -> list[Units]:
        fits = self._fits
        columns = {"orientation": fits.orientation, "frequency": fits.frequency}
        first = Units(1, columns | {"gabor_r_squared": fits.r_squared}, pictures_note=_FILTER_NOTE)
        first.pictures = self.model.filters_[first.detailed, None, :, :, None]
        layers = [first]
        for number in self.numbers:
            layers.append(self._upper_units(number, n_below=len(layers[-1])))
        assert self.photograph is not None
        for layer in layers:
            maps = self.model.feature_maps(self.photograph.still[..., 0], layer.number, sigma=1)
            layer.maps = np.abs(maps[layer.detailed])
            layer.best = self._best_fields(layer.number, layer.detailed, N_BEST)[
                :, :, None, ..., None
            ]
        for layer in layers[1:]:
            assert layer.best is not None
            layer.pictures = layer.best[:, 0] - layer.best[:, 0].mean(axis=(1, 2, 3), keepdims=True)
            layer.pictures_note = "The piece of a crop that excites it most."
        return layers

    def _upper_units(self, number: int, n_below: int) -> Units:
        """A unit's slope is what log p gains as its output rises from 0 to 1."""
        tuning, weights = self._tuning[number], weights_of(self.stack, number)
        columns = {
            "slope": curves(self._term(number), np.ones(1))[:, 0],
            "active": np.mean(self._maps[number] > 0, axis=(0, 1, 2)),
            "orientation": tuning.best_orientation,
            "frequency": tuning.best_frequency,
            "circular_variance": tuning.circular_variance,
        }
        if number > 2:
            weights = weights[:, :-1].reshape(len(weights), -1, n_below).sum(axis=1)
        return Units(number, columns, weights, _INPUTS_NOTE)

    def sections(self) -> dict[str, Parts]:
        listed = {"Denoising": self._denoising(), "Layers 1 and 2": self._lower()}
        listed |= {f"Layer {number}": self._upper(number) for number in self.numbers[1:]}
        return listed | {"The energy": self._terms()}

    def _denoising(self) -> Parts:
        assert self.photograph is not None
        clean = self.photograph.still[..., 0].astype(np.float32)
        noisy = clean + np.random.default_rng(0).standard_normal(clean.shape, np.float32)
        denoised = noisy + self._evaluated(self.stack, noisy[None], "score")[0, ..., 0]
        pictures = np.clip([clean, noisy, denoised], clean.min(), clean.max())
        yield (
            "denoising",
            "One step on medium noise",
            "From the left: a sample photograph, the same with noise as strong as the crops' usual "
            "contrast, and that after one step up the log density.",
            on_sheet(plot.images, pictures, columns=len(pictures)),
        )

    def _lower(self) -> Parts:
        filters, pooling = self.model.filters_, weights_of(self.stack, 2)
        yield (
            "filters",
            "Layer 1",
            "Each filter, with zero at mid-gray. It is applied at every second pixel.",
            on_sheet(plot.images, filters, columns=20, signed=True),
        )
        if self.model.color_stack_ is not None:
            yield (
                "color-filters",
                "Layer 1 of the color form",
                "A gray filter sees only brightness.",
                on_sheet(plot.images, self.model._filters(RGB), columns=20, signed=True),
            )
        strengths = pooling * np.sum(filters**2, axis=(1, 2))
        strongest = filters[np.argsort(-strengths, axis=1)[:, :_POOLED_SHOWN]]
        yield (
            "pools",
            "What layer 2 pools",
            "Each run is the strongest filters of one unit, in reading order.",
            _in_runs(strongest, _POOLS_A_ROW, signed=True),
        )
        yield self._tuning_part(2)

    def _tuning_part(self, number: int) -> tuple[str, str, str, Figure]:
        return (
            f"tuning-{number}",
            f"Tuning of layer {number}",
            "Responses to gratings: a line for each unit, and the median in orange.",
            plot.tuning(self._tuning[number], fig=blank(9.6, 2.8)),
        )

    def _best_fields(self, number: int, units: Array, n: int) -> Array:
        """(units, n, side, side): the pixels that excite each most, from different crops."""
        below = self.stack.up_to(f"y{number}")
        side, stride, margin = field_side(below), total_stride(below), field_margin(below)
        maps = self._maps[number]
        padded = np.pad(self.crops, [(0, 0), (margin, side), (margin, side)], "reflect")
        inner = -(-margin // stride) if min(self.crops.shape[1:]) >= side + stride else 0
        within = maps[:, inner : maps.shape[1] - inner, inner : maps.shape[2] - inner]
        by_place = within.reshape(len(maps), -1, maps.shape[3])
        runs = []
        for unit in units:
            crops = np.argsort(-by_place[..., unit].max(axis=1))[:n]
            places = np.unravel_index(by_place[crops, :, unit].argmax(axis=1), within.shape[1:3])
            corners = zip(crops, *(stride * (inner + along) for along in places))
            runs.append(
                [padded[i, top : top + side, left : left + side] for i, top, left in corners]
            )
        return np.array(runs)

    def _upper(self, number: int) -> Parts:
        units = np.arange(min(self._maps[number].shape[3], _MOST_UNITS))
        runs = self._best_fields(number, units, _BEST_SHOWN)
        side = runs.shape[-1]
        yield (
            f"layer{number}",
            f"What excites layer {number}",
            f"Each run is the {side} x {side} pixels that excite one unit most, from different "
            f"crops, for the first {len(runs)} units. They are shown without their noise.",
            _in_runs(runs, _UNITS_A_ROW, signed=False),
        )
        yield self._tuning_part(number)

    def _terms(self) -> Parts:
        yield (
            "nonlinearities",
            "What layer 2 adds to the log density",
            "A line for each unit. The higher layers add more, from the same outputs.",
            as_chart(self._draw_curves, 2),
        )
        if len(self.numbers) > 1:
            yield (
                "slopes",
                "What the higher layers add",
                "Each unit adds its output times a slope. Above zero, its pattern is likely.",
                as_chart(self._draw_slopes, self.numbers[1:]),
            )
        yield (
            "training",
            "Training",
            "The loss is the share of the noise's variance that one step leaves.",
            in_rows(plot.training, self.model),
        )

    def _draw_curves(self, number: int, ax: Any) -> Any:
        outputs = np.linspace(0, np.quantile(self._maps[number], 0.999), 100)
        chart(ax, xlabel="output", ylabel="log density, nats")
        return ax.plot(
            outputs, curves(self._term(number), outputs).T, color=BLUE, lw=0.7, alpha=0.5
        )

    def _draw_slopes(self, numbers: range, ax: Any) -> Any:
        chart(ax, xlabel="layer", ylabel="slope, nats", xticks=numbers)
        for number in numbers:
            slopes = np.sort(curves(self._term(number), np.ones(1))[:, 0])
            ax.plot(number + np.linspace(-0.3, 0.3, len(slopes)), slopes, ".", color=BLUE, ms=3)
        return ax


def _in_runs(runs: Array, runs_a_row: int, signed: bool) -> Figure:
    """(runs, pictures, height, width), with a gap after each run."""
    with_gaps = np.pad(runs, [(0, 0), (0, 1), (0, 0), (0, 0)])
    pictures = with_gaps.reshape(-1, *runs.shape[2:])
    return on_sheet(plot.images, pictures, columns=runs_a_row * with_gaps.shape[1], signed=signed)
