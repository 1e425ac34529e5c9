"""The one stage of each form of the convolutional prior: its layers, start and step sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

import natcore
from natimg._data.geometry import RGB
from natimg._data.luminance import LUMA, opponent_mixing
from natimg._data.nodata import ADVICE_FOR_SAMPLES, check_no_marks
from natimg._data.rows import Rows
from natimg._models.recipes.cosines import InBasis, cosines, in_pixels
from natimg._models.recipes.denoising import contrast
from natimg._models.recipes.start import orthonormal
from natimg._train.batches import Batches
from natimg._train.loader import BatchLoader
from natimg._train.loop import train_stage
from natimg._train.noisy_crops import NoisyCrops
from natimg._train.run import Run
from natimg._train.stage import Schedule, Stage, Title
from natimg._utils.types import Array
from natimg.layers._linear import linear
from natimg.layers._pool import pool
from natimg.layers._rectify import rectify
from natimg.layers._window import total_stride, window

FIRST_STRIDE = 2
# Layers from 3 up take these sides and strides in turn, while their places stay this close.
_KEEPING, _HALVING, _LONGEST_STRIDE = (3, 1), (4, 2), 8
_TITLES = {1: Title(key="grey", label="gray"), RGB: Title(key="colour", label="color")}
_COLOR_SHARE = 0.5  # of n_steps
_PROBE_CROPS, _HELD_OUT_CROPS = 2000, 128

_FILTER_GAIN, _POOL_WEIGHT, _N_SLOPES, _SOFTNESS = 0.7, 0.3, 6, 1.0
_POOL_SLOPE = 1.5  # shared among the pools, for each pixel between their places
_UPPER_SLOPE = 0.01

# Step sizes for a short run. The filters' are relative to weights that keep their input's size.
_FILTER_STEP, _UPPER_STEP, _POOL_STEP, _SLOPE_STEP = 0.03, 0.005, 3e-3, 2e-3
_SHORT_RUN = 2500  # steps; in a longer one they shrink with the fourth root of its length
_SCHEDULE = Schedule(warm_up_steps=200, decay_share=0.7, evens_gradients=True)


@dataclass
class DeepPriorRecipe:
    run: Run
    side: int  # of a crop
    layers: Sequence[int]
    filter_size: int
    noise_range: tuple[float, float]
    n_steps: int
    batch_size: int
    learning_rate: float
    is_mixed: bool

    def fit(self, train: Rows, held_out: Rows, n_channels: int) -> natcore.Stack:
        """A stack for images in units of their noise. With one channel, color becomes luma."""
        title, shape = _TITLES[n_channels], (self.side, self.side, n_channels)
        n_steps = self.n_steps if n_channels == 1 else max(1, round(self.n_steps * _COLOR_SHARE))
        probe = self._centered(
            train.sample(_PROBE_CROPS, self.run.seed("probe")).read(), n_channels
        )
        scale = contrast(np.moveaxis(probe, -1, 1).reshape(-1, self.side, self.side))
        if not scale:
            raise ValueError("the crops are all flat")

        def prepare(rows: Array) -> Array:
            return self._centered(rows, n_channels).reshape(len(rows), -1) / scale

        loader = BatchLoader(
            self.run,
            f"{title.key} crops",
            train.sample(n_steps * self.batch_size, self.run.seed("crops")),
            prepare,
            width=self.side**2 * n_channels,
            n_steps=n_steps,
            batch_size=self.batch_size,
        )
        held_out_crops = prepare(held_out.sample(_HELD_OUT_CROPS, 0).read())
        batches = Batches(self.run, title.key, loader, held_out_crops, bfloat16=self.is_mixed)
        basis = self._basis(probe / scale)
        start = self._start(n_channels, basis)
        lr_factor = self.learning_rate * min(1, _SHORT_RUN / n_steps) ** 0.25
        step_sizes = {name: lr_factor * size for name, size in _step_sizes(start).items()}
        filters = [f"{layer.name}.weights" for layer in start.layers if layer.kind == "linear"]
        stage = Stage(
            title,
            InBasis(NoisyCrops(shape, self.noise_range), basis),
            batches,
            n_steps,
            step_sizes,
            schedule=_SCHEDULE,
            orthogonal=filters,
        )
        return in_pixels(train_stage(self.run, stage, start), basis)

    def _centered(self, rows: Array, n_channels: int) -> Array:
        check_no_marks(rows, ADVICE_FOR_SAMPLES)
        crops = rows.reshape(len(rows), self.side, self.side, -1)
        if crops.shape[3] > n_channels:
            crops = (crops @ np.array(LUMA, crops.dtype))[..., None]
        return crops - crops.mean(axis=(1, 2), keepdims=True)

    def _basis(self, crops: Array) -> Array:
        """Cosines that whiten noisy windows, and last the bias. Constant ones have zero rows."""
        size, n_channels = self.filter_size, crops.shape[3]
        waves = cosines(size)
        waves[0] = 0
        waves = np.kron(waves, opponent_mixing(n_channels))
        corners = crops[:, :size, :size].reshape(len(crops), -1)
        deviations = np.sqrt((corners @ waves.T).var(axis=0) + 1)
        return block_diag(waves / deviations[:, None], 1).astype(crops.dtype)

    def _start(self, n_channels: int, basis: Array) -> natcore.Stack:
        rng, dtype = self.run.rng("start", n_channels), basis.dtype
        n_filters, n_pools, *upper = self.layers
        filters = np.zeros((n_filters, len(basis)), dtype)
        waves = filters[:, n_channels:-1]
        waves[:] = orthonormal(rng.standard_normal(waves.shape))
        waves *= _FILTER_GAIN / np.sqrt(np.mean(np.sum(waves**2, axis=1)))

        pooling = np.zeros((n_pools, n_filters), dtype)
        deal = np.arange(max(pooling.shape))
        pooling[deal % n_pools, deal % n_filters] = _POOL_WEIGHT
        slope = -_POOL_SLOPE * FIRST_STRIDE**2 * n_channels**0.5 / n_pools
        curves = natcore.Term("spline", np.full((n_pools, _N_SLOPES), slope, dtype))
        layers = [
            window(n_channels, self.filter_size, FIRST_STRIDE),
            linear(filters, "y1"),
            pool(pooling, "y2", curves),
        ]
        for number, n_units in enumerate(upper, start=3):
            halves = number % 2 == 0 and total_stride(natcore.Stack(layers)) < _LONGEST_STRIDE
            seen = window(layers[-1].n_outputs, *(_HALVING if halves else _KEEPING))
            weights = rng.standard_normal((n_units, seen.n_outputs), dtype) / seen.n_outputs**0.5
            term = natcore.Term("log", _UPPER_SLOPE * rng.standard_normal((n_units, 1), dtype))
            layers += [
                seen,
                linear(weights, f"drive{number}"),
                rectify(n_units, _SOFTNESS, f"y{number}", term),
            ]
        return natcore.Stack(layers)


def _step_sizes(stack: natcore.Stack) -> dict[str, float]:
    sizes = {"y2.weights": _POOL_STEP}
    for layer in stack.layers:
        if layer.kind == "linear":
            relative = _FILTER_STEP if layer.name == "y1" else _UPPER_STEP
            sizes[f"{layer.name}.weights"] = relative / layer.n_inputs**0.5
        if layer.term is not None:  # a term at fewer places must be steeper
            stride = total_stride(stack.up_to(layer.name))
            sizes[f"{layer.name}.coefficients"] = _SLOPE_STEP * stride
    return sizes
