"""Calls of natcore. Thinning and bfloat16 products are left out: their rounding is not promised."""

from dataclasses import asdict, replace

import numpy as np

import natcore

SIDE, N_INPUTS, N_FILTERS, N_POOLS, N_OUTPUTS = 5, 25, 19, 7, 5
N_SAMPLES = 150  # two whole blocks of 64 and a part of one
N_COEFFICIENTS = {"threshold": 1, "root": 0, "log": 1, "spline": 6}
NOISES = {
    "normal": natcore.Noise(seed=3),
    "sphere": natcore.Noise(5.0, seed=4, first=1000),
    "ball": natcore.Noise(5.0, 2, seed=2**63 + 5, first=1 << 40),
}


def normal(seed, dtype, *shape):
    """From RandomState, whose draws are the same in every version of NumPy."""
    return np.random.RandomState(seed).standard_normal(shape).astype(dtype)


def samples(dtype, seed=0, width=N_INPUTS):
    return normal(seed, dtype, N_SAMPLES, width)


def some_rows():
    return np.random.RandomState(1).randint(N_SAMPLES, size=70)


def pooling(dtype):
    return np.maximum(normal(2, dtype, N_POOLS, N_FILTERS), 0) / 4


def filters(dtype):
    return normal(3, dtype, N_FILTERS, N_INPUTS) / SIDE


def blocks(dtype, pooled_only=False):
    found = {}
    for phi, width in N_COEFFICIENTS.items():
        for pools in [pooling(dtype)] if pooled_only else [pooling(dtype), None]:
            n_units = N_FILTERS if pools is None else N_POOLS
            coefficients = normal(4, dtype, n_units, width) / 2
            name = f"{phi}, {'rectified' if pools is None else 'pooled'}"
            found[name] = natcore.Block(
                filters(dtype), pools, phi, coefficients, -0.7, knot_spacing=0.4
            )
    return found


def network(dtype):
    layer1 = natcore.Gain.from_whitening(
        filters(dtype), normal(5, dtype, N_INPUTS - 1, N_INPUTS), remove_dc=True
    )
    layer3 = natcore.Gain.from_whitening(
        normal(6, dtype, N_OUTPUTS, N_POOLS),
        normal(7, dtype, N_POOLS - 1, N_POOLS),
        mean=normal(8, dtype, N_POOLS) / 10,
        remove_dc=True,
    )
    return natcore.Network(layer1, pooling(dtype), layer3)


def gain_control(dtype):
    mean = normal(9, dtype, N_INPUTS)
    factor = np.triu(normal(10, dtype, 12, N_INPUTS))
    gains = {
        "projection": natcore.Gain(filters(dtype)),
        "mean": natcore.Gain.from_whitening(filters(dtype), None, mean=mean),
        "factor": natcore.Gain(filters(dtype), factor, radius=2.5, mean=mean),
        "whitening": network(dtype).layer1,
    }
    return {name: natcore.gain_control(gain, samples(dtype)) for name, gain in gains.items()}


def forward(dtype):
    deep, x = network(dtype), samples(dtype)
    results = {layer: natcore.forward(deep, x, layer) for layer in ("y1", "y2", "drive3", "y3")}
    results["default"] = natcore.forward(deep, x)
    results["two layers"] = natcore.forward(replace(deep, layer3=None), x, "y2")
    with natcore.threads(2):
        results["two threads"] = natcore.forward(deep, x)
    return results


def gabor_grid(dtype):
    grid = {
        "frequency": 0.2,
        "sigma": 1.5,
        "rows": [1.0, 2.5],
        "columns": [0.5, 2.0, 3.0],
        "orientations": [0.0, 0.7, 2.0],
        "phases": [0.0, 1.0, 4.0],
    }
    return {
        layer: natcore.gabor_grid(network(dtype), (SIDE, SIDE), layer=layer, **grid)
        for layer in ("y1", "y2", "drive3", "y3")
    }


def densities(dtype):
    x, results = samples(dtype), {}
    for name, block in blocks(dtype).items():
        pull = samples(dtype, 11, len(block.coefficients))
        results[name] = {
            "activations": natcore.activations(block, x),
            "log_density": natcore.log_density(block, x),
            "score": natcore.score(block, x),
            "pulled score": natcore.score(block, x, pull)[1],
            "image_score": natcore.image_score(block, normal(12, dtype, 13, 17)),
        }
    return results


def draw_noise(dtype):
    return {
        name: natcore.draw_noise(noise, N_SAMPLES, N_INPUTS, dtype)
        for name, noise in NOISES.items()
    }


def _in_parts(block, loss):
    """So that the few values that are kept cover each part of the gradient."""
    return {**loss._asdict(), "gradient": asdict(block.unflatten(loss.gradient))}


def nce(dtype):
    x, sphere, results = samples(dtype), NOISES["sphere"], {}
    for name, block in blocks(dtype).items():
        results[name] = _in_parts(block, natcore.nce(block, x, sphere, 200))
    block = blocks(dtype)["threshold, pooled"]
    for name, noise in NOISES.items():
        results[name] = natcore.nce(block, x, noise, 200, index=some_rows())
    results["given noise"] = natcore.nce(
        block, x, sphere, noise_samples=samples(dtype, 13), noise_index=some_rows()
    )
    results["quartets"] = natcore.nce(block, x, sphere, 256, quartets=True)
    results["no gradient"] = natcore.nce(block, x, sphere, 200, gradient=False)
    results["filled"] = np.zeros(block.size, dtype)
    natcore.nce(block, x, sphere, 200, gradient=results["filled"])
    return results


def score_matching(dtype):
    x, results = samples(dtype), {}
    noisy = {"sigma": 0.3, "noise": NOISES["normal"]}
    for name, block in blocks(dtype, pooled_only=True).items():
        for form, options in {"euclidean": {}, "spherical": {}, "denoising": noisy}.items():
            loss = natcore.score_matching(block, x, form, **options)
            results[f"{name}, {form}"] = _in_parts(block, loss)
    block = blocks(dtype)["spline, pooled"]
    images = normal(14, dtype, 3, 12 * 12)
    results["images"] = natcore.score_matching(block, images, "denoising", image_side=12, **noisy)
    results["index"] = natcore.score_matching(block, x, index=some_rows())
    results["no gradient"] = natcore.score_matching(block, x, gradient=False)
    return results


def ica_sums(dtype):
    return natcore.ica_sums(filters(dtype), samples(dtype))


def adam_step(dtype):
    parameters = normal(15, dtype, 50)
    first, second = np.zeros((2, 50), dtype)
    natcore.adam_step(parameters, normal(16, dtype, 50), first, second, step=1, step_size=0.1)
    options = {"step_size": 0.2, "beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "lower": -0.5}
    natcore.adam_step(parameters, normal(17, dtype, 50), first, second, step=2, **options)
    return parameters, first, second


def structures(dtype):
    block = blocks(dtype)["spline, pooled"]
    encoded = natcore.Bfloat16(natcore.Bfloat16.encode(samples(dtype)))
    return {
        "size": block.size,
        "flatten": block.flatten(),
        "unflatten": asdict(block.unflatten(np.arange(block.size))),
        "network": asdict(network(dtype)),
        "encoded": (len(encoded), encoded.bits),
        "build_info": natcore.build_info()._fields,
    }


CALLS = {
    call.__name__: call
    for call in (
        gain_control,
        forward,
        gabor_grid,
        densities,
        draw_noise,
        nce,
        score_matching,
        ica_sums,
        adam_step,
        structures,
    )
}
DTYPES = ("float32", "float64")
