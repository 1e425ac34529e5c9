"""Every objective that takes any stack, each with its settings and its plain value."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import reference_layers
import reference_objectives as plain
from trial_stacks import samples, sphere

import natcore
from natimg.layers._stacks import parameters_of

SIGMA = 0.6
FIRST = 10
STEP = 1e-6
HEADER = Path(natcore.get_subproject(), "lib/sums/accumulator.h").read_text()
ROUND_SLOTS = int(re.search(r"ROUND_SLOTS = (\d+)", HEADER)[1])  # more samples take two rounds


def noise_for(domain, n_inputs, seed=6):
    return {
        "space": natcore.Noise(seed=seed, first=FIRST),
        "own sphere": natcore.Noise(2.0, seed=seed, first=FIRST),
        "sphere": sphere(n_inputs, seed=seed, first=FIRST),
    }[domain]


@dataclass(frozen=True)
class Objective:
    """`run` gives the kernel's `Loss`, and `plain` its value, or None if that cannot be exact."""

    domain: str = "space"
    n_draws: int = 1
    quartets: bool = False
    seed: int = 6

    options = ()  # of speed, which `run` takes

    def noise(self, stack):
        return noise_for(self.domain, stack.n_inputs, self.seed)

    def data(self, stack, n):
        return samples(n, stack.n_inputs)


class Mean(Objective):
    def run(self, stack, x, **options):
        return natcore.mean_log_density(stack, x, **options)

    def plain(self, stack, x):
        return reference_layers.log_density(stack, x).mean()


class Nce(Objective):
    options = ("int8", "thinning")

    def count_noise(self, x):
        return 2 * len(x) + 3

    def run(self, stack, x, **options):
        noise = self.noise(stack)
        return natcore.nce(stack, x, noise, self.count_noise(x), quartets=self.quartets, **options)

    def plain(self, stack, x):
        noise = self.noise(stack)
        # Quartets save on the products of filters, so any other first layer goes without.
        draw = plain.quartets if self.quartets and stack.layers[0].kind == "linear" else plain.draw
        drawn = draw(noise, self.count_noise(x), stack.n_inputs)
        return plain.nce(stack, x, drawn, is_gaussian=self.domain == "space")[0]


class Jittered(Objective):
    def jitter(self, stack):
        noise = self.noise(stack)
        return {"sigma": SIGMA, "noise": noise, "n_draws": self.n_draws}

    def plain(self, stack, x):
        noise = self.noise(stack)
        if noise.n_hidden:  # see test_hidden_coordinates.py
            return None
        e = plain.paired_normals(noise, x.shape, self.n_draws)
        repeated = np.repeat(x, self.n_draws, axis=0)
        return self.losses(stack, repeated, e, SIGMA, noise.radius).mean()


class Conditional(Jittered):
    options = ("int8", "thinning")
    losses = staticmethod(plain.conditional_nce)

    def run(self, stack, x, **options):
        return natcore.conditional_nce(stack, x, **self.jitter(stack), **options)


class Denoising(Jittered):
    options = ("int8",)
    losses = staticmethod(plain.denoising)

    def run(self, stack, x, **options):
        return natcore.score_matching(stack, x, "denoising", **self.jitter(stack), **options)


class ImageDenoising(Objective):
    n_across = 11  # patches, so that an image has more than one block of them

    def side(self, stack):
        return round(stack.n_inputs**0.5) + self.n_across - 1

    def data(self, stack, n):
        """Images that have at least n patches in all."""
        return samples(-(-n // self.n_across**2), self.side(stack) ** 2)

    def run(self, stack, x, **options):
        settings = {"sigma": SIGMA, "noise": self.noise(stack), "image_side": self.side(stack)}
        return natcore.score_matching(stack, x, "denoising", **settings, **options)

    def plain(self, stack, x):
        images = x.reshape(len(x), self.side(stack), self.side(stack))
        e = plain.draw(self.noise(stack), *x.shape).reshape(images.shape)
        return plain.image_denoising(stack, images, e, SIGMA)


OBJECTIVES = {
    "mean": Mean(),
    "nce in space": Nce("space"),
    "nce on the sphere": Nce("sphere"),
    "nce in quartets": Nce("sphere", quartets=True),
    "cnce in space": Conditional("space", n_draws=1),
    "cnce on own spheres": Conditional("own sphere", n_draws=3),
    "cnce on the sphere": Conditional("sphere", n_draws=2),
    "denoising in space": Denoising("space", n_draws=3),
    "denoising on own spheres": Denoising("own sphere", n_draws=2),
    "denoising on the sphere": Denoising("sphere", n_draws=1),
    "denoising images": ImageDenoising(),
}


def assert_value(objective, stack, x):
    value = objective.run(stack, x).value
    alone = objective.run(stack, x, gradient=False).value
    np.testing.assert_allclose(alone, value, rtol=1e-12)
    expected = objective.plain(stack, x)
    if expected is not None:
        np.testing.assert_allclose(value, expected, rtol=1e-7, atol=1e-12)


def assert_gradient(objective, stack, x):
    """Against finite differences, along a random direction in each array."""
    rng = np.random.default_rng(0)
    flat = stack.flatten()
    loss = objective.run(stack, x, gradient=np.full_like(flat, np.nan))
    rounding = 1e-14 * (1 + abs(loss.value)) / STEP
    for name, parameter in parameters_of(stack).items():
        direction = np.zeros_like(flat)
        direction[parameter.place] = rng.standard_normal(parameter.shape).ravel()
        direction /= np.linalg.norm(direction) or 1
        up, down = (
            objective.run(stack.unflatten(flat + step * direction), x, gradient=False).value
            for step in (STEP, -STEP)
        )
        part = loss.gradient[parameter.place]
        tolerance = 1e-6 * np.linalg.norm(part) + rounding
        slope = (up - down) / (2 * STEP)
        assert abs(loss.gradient @ direction - slope) < tolerance, f"the gradient in {name}"
