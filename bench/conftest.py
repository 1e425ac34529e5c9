import time

import numpy as np
import pytest
import skimage.data

import natimg


@pytest.fixture(scope="session")
def model():
    return natimg.pretrained("three-layer")


@pytest.fixture(scope="session")
def photos():
    return natimg.load_images(
        [
            getattr(skimage.data, name)()
            for name in ("camera", "astronaut", "coffee", "chelsea", "grass", "gravel", "brick")
        ]
    )


@pytest.fixture(scope="session")
def patches(photos):
    return natimg.sample_patches(photos, 50_000, 32, rng=0).reshape(50_000, -1)


@pytest.fixture
def measure(benchmark):
    """Time a function, after a pause in which other libraries' threads stop spinning."""

    def timed(group, impl, function, *, precision="float32", flops=None, **extra):
        benchmark.group = group
        benchmark.extra_info.update(impl=impl, precision=precision, flops=flops, **extra)
        function()
        time.sleep(0.3)
        start = time.perf_counter()
        function()
        rounds = int(np.clip(2 / (time.perf_counter() - start), 5, 300))
        benchmark.pedantic(function, rounds=rounds, warmup_rounds=min(3, rounds // 5))

    return timed
