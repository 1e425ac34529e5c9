"""The paper's model from patches in memory, by our own recipe, in PyTorch or JAX.

It has our start, step sizes and schedule. To spare the peers their slow random numbers, noise is
drawn once, and each step takes rows of it with fresh signs on the coordinates.
"""

from dataclasses import dataclass, replace

import numpy as np

import natcore
from natimg._models.recipes.lower_layers import with_pools
from natimg._models.recipes.start import orthonormal
from natimg._models.recipes.three_layer import ThreeLayers
from natimg._models.recipes.three_layer_configs import LONG_STEPS
from natimg.layers._energy import centered
from natimg.layers._gain import DEGENERATE_VARIANCE
from natimg.layers._linear import Linear, linear
from natimg.layers._preprocessing import Preprocessing
from natimg.layers._rectify import rectify
from natimg.layers._terms import thresholds
from natimg.layers._whitening import Moments, whitening_of
from peers import contrast
from peers.backends import Adam
from peers.forward import gain_in_strips

N_COMPONENTS, N_FILTERS, N_POOLS, N_OUTPUTS = 600, 300, 100, 50
_CHUNK = 1000
_WHITENING_SAMPLES = 100_000
_ICA_ITERATIONS = 20
_PROBE_SAMPLES = 10_000
_STORED_NOISE = 100_000
_UPPER_BATCH, _UPPER_RATIO = 512, 6


@dataclass(frozen=True)
class Settings:
    n_steps: int
    batch_size: int
    noise_ratio: float
    n_steps3: int


class Fit:
    """Small things between the stages, such as eigenvectors and thresholds, use our own code."""

    def __init__(self, backend, settings, seed):
        self.backend, self.settings, self.rng = backend, settings, np.random.default_rng(seed)

    def run(self, patches):
        """`patches` are flattened and in random order. Returns the preprocessing and the layers."""
        whitening = self._whitening(patches[:_WHITENING_SAMPLES], remove_mean=False)
        preprocessing = Preprocessing(whitening, N_COMPONENTS, "sphere")
        gain = preprocessing.gain
        prepare = gain_in_strips(self.backend, gain.projection, gain.norm_factor, gain.radius)
        x = self._mapped(self.backend.compiled(prepare), patches, N_COMPONENTS)
        draw = contrast.sphere_noise(
            self.backend, _STORED_NOISE, N_COMPONENTS, preprocessing.noise(0)
        )
        noise = np.asarray(self.backend.compiled_draw(draw)(int(self.rng.integers(2**30))))
        lower = self._fit_lower(x, noise)
        return preprocessing, self._add_upper(lower, x, noise)

    def _mapped(self, function, rows, width):
        """Flat patches, which have no direction, are left out."""
        out, filled = np.empty((len(rows), width), np.float32), 0
        for first in range(0, len(rows) - _CHUNK + 1, _CHUNK):
            chunk = rows[first : first + _CHUNK]
            part = np.asarray(function(self.backend.array(chunk)))
            is_flat = (chunk[:, :: chunk.shape[1] // 32] == chunk[:, -1:]).all(axis=1)
            part = part[~is_flat] if is_flat.any() else part
            out[filled : filled + len(part)] = part
            filled += len(part)
        return out[:filled]

    def _whitening(self, samples, remove_mean, floor=0):
        chunks = np.array_split(samples, len(samples) // _PROBE_SAMPLES)
        moments = Moments(*map(sum, zip(*(Moments.of(x, remove_dc=True) for x in chunks))))
        options = {"remove_dc": True, "remove_mean": remove_mean, "floor": floor}
        return whitening_of(moments, samples.dtype, **options)

    def _independent_filters(self, x):
        backend = self.backend
        values, vectors = np.linalg.eigh(np.float64(x.T @ x) / len(x))
        whitening = np.float32((vectors / np.sqrt(values)) @ vectors.T)
        white = backend.array(x) @ backend.array(whitening)

        def update(filters, white):
            bent = backend.xp.tanh(backend.product(white, filters.T))
            return backend.product(bent.T, white) - (1 - bent * bent).sum(0)[:, None] * filters

        filters = orthonormal(self.rng.standard_normal((N_FILTERS, N_COMPONENTS), np.float32))
        update = backend.compiled(update)
        for _ in range(_ICA_ITERATIONS):
            filters = orthonormal(np.asarray(update(backend.array(filters), white)))
        return filters @ whitening

    def _descend(self, start, step_sizes, schedule, n_steps, batches, flips_signs):
        backend = self.backend
        arrays, bounds = contrast.arrays_of(start)
        nce_loss = contrast.nce_loss(backend, start)

        def loss(parameters, data, noise, signs):
            return nce_loss(parameters, data, noise * signs if flips_signs else noise)

        adam = Adam(list(step_sizes.values()), bounds, schedule.beta1, schedule.beta2)
        step = backend.stepper(loss, arrays, adam)
        for number in range(n_steps):
            batch = (*map(next, batches), self._signs(start.n_inputs))
            arrays = step(schedule.lr_factor(number, n_steps), *map(backend.array, batch))
        return start.unflatten(np.concatenate([np.asarray(array).ravel() for array in arrays]))

    def _signs(self, count):
        return self.rng.choice(np.float32([-1, 1]), count)

    def _batches(self, rows, size):
        """Runs of rows, which need no copy, in a new order and at a new offset each epoch."""
        while True:
            firsts = np.arange(self.rng.integers(size), len(rows) - size, size)
            yield from (rows[first : first + size] for first in self.rng.permutation(firsts))

    def _fit_lower(self, x, noise):
        batch_size = self.settings.batch_size
        filters = natcore.Stack(
            [linear(self._independent_filters(x[: LONG_STEPS.ica_samples]), "y1")]
        )
        start = with_pools(filters, x[: 3 * _PROBE_SAMPLES], N_POOLS, self.rng)
        start = centered(start, x[:_PROBE_SAMPLES], noise[:_PROBE_SAMPLES])
        n_noise = round(batch_size * self.settings.noise_ratio)
        batches = self._batches(x, batch_size), self._batches(noise, n_noise)
        step_sizes = LONG_STEPS.lower_steps(N_COMPONENTS, batch_size)
        n_steps = self.settings.n_steps
        return self._descend(start, step_sizes, LONG_STEPS.lower_schedule, n_steps, batches, True)

    def _add_upper(self, lower, x, noise):
        backend = self.backend
        y2 = natcore.forward(lower, x[: 5 * _PROBE_SAMPLES])
        model = ThreeLayers(lower, self._whitening(y2, True, DEGENERATE_VARIANCE), lower)
        gain = contrast.gain_function(backend, model.to_z2.layers[-1])
        filters, pooling = (layer.learned["weights"].T.copy() for layer in lower.layers)
        pooling = backend.array(pooling)
        to_z2 = backend.compiled(lambda w, x: gain(backend.xp.log(1 + (x @ w) ** 2 @ pooling)))

        def through(rows, signs):
            signed = backend.array(signs[:, None] * filters)
            return self._mapped(lambda chunk: to_z2(signed, chunk), rows, model.whitening.rank)

        n_data = min(LONG_STEPS.upper_samples, self.settings.n_steps3 * _UPPER_BATCH)
        data = through(x[:n_data], np.ones(N_COMPONENTS, np.float32))
        n_copies = LONG_STEPS.upper_noise // len(noise)
        noise = np.concatenate([through(noise, self._signs(N_COMPONENTS)) for _ in range(n_copies)])
        start = self._upper_start(data[:_PROBE_SAMPLES], noise[:_PROBE_SAMPLES])
        batches = (
            self._batches(data, _UPPER_BATCH),
            self._batches(noise, _UPPER_RATIO * _UPPER_BATCH),
        )
        n_steps = self.settings.n_steps3
        step_sizes = LONG_STEPS.upper_steps(_UPPER_BATCH, n_steps)
        upper = self._descend(start, step_sizes, LONG_STEPS.upper_schedule, n_steps, batches, False)
        return replace(model, upper=upper)

    def _upper_start(self, data, noise):
        filters = replace(Linear(N_OUTPUTS).start(data, self.rng), name="drive3")
        outputs = natcore.forward(natcore.Stack([filters]), data).clip(0)
        units = rectify(N_OUTPUTS, name="y3", term=thresholds(outputs, 0.75))
        return centered(natcore.Stack([filters, units]), data, noise)
