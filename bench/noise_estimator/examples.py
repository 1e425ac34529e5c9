"""The network's inputs for simulated pictures, and the outputs that it should give."""

import numpy as np

from natimg.inverse import _noise_estimator as estimator
from natimg.inverse._noise_features import N_RINGS, features_of

STATED_SHARE = 0.25  # of examples, in which the kind of noise is given


def examples(simulate, photographs, count, seed):
    """(inputs, targets), with a row for each. The targets are logarithms: the level, the tilt,
    three channels' scales, and the spectra. One that means nothing is NaN."""
    rng, rows = np.random.default_rng(seed), []
    while len(rows) < count:
        found = simulate(rng, photographs)
        features = features_of(np.ma.asarray(found.noisy))
        if features is not None:
            kind = found.kind if rng.random() < STATED_SHARE else "gaussian"
            rows.append((estimator.network_inputs(features, kind), _targets(found, features)))
    inputs, targets = zip(*rows)
    return np.float32(inputs), np.float32(targets)


def _targets(found, features):
    dark, median, bright = _variances(found, [features.dark, features.median, features.bright])
    n_channels = len(found.powers)
    logs = np.full((3, N_RINGS), np.nan)
    deviations = np.sqrt(found.powers * median) / features.unit
    logs[:n_channels] = np.log(deviations + estimator.DEVIATION_OFFSET)
    level = logs[0, :4].mean()
    offset = estimator.VARIANCE_OFFSET * median
    tilt = np.log((bright + offset) / (dark + offset)) / 2
    scales = np.log(found.channel_scales) if n_channels == 3 else np.full(3, np.nan)
    return np.concatenate([[level, tilt], scales, logs.ravel() - level])


def _variances(found, brightnesses):
    """On the straight line that best fits the noise's true variance."""
    brightness = found.clean[::2, ::2].ravel().astype(float)
    variance = found.variance(brightness)
    centered = brightness - brightness.mean()
    slope = centered @ variance / (centered @ centered + 1e-9)
    line = variance.mean() + slope * (np.array(brightnesses) - brightness.mean())
    return np.maximum(line, variance.min())
