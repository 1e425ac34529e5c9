"""The hierarchy's maps, by the libraries' convolutions, with channels last."""

import numpy as np

from peers.prior import padded


def _convolved(backend, maps, filters, stride, groups=1):
    """`filters` are (outputs, side, side, inputs in a group)."""
    if backend.xp.__name__ == "torch":
        maps, filters = maps.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2)
        out = backend.xp.nn.functional.conv2d(maps, filters, stride=stride, groups=groups)
        return out.permute(0, 2, 3, 1)
    layouts = {"dimension_numbers": ("NHWC", "OHWI", "NHWC"), "feature_group_count": groups}
    return backend.jax.lax.conv_general_dilated(maps, filters, (stride, stride), "VALID", **layouts)


def _blurred_by_slices(maps, taps, stride):
    """The blur is an outer product. JAX's grouped convolutions are far slower than this."""
    side, line = len(taps), taps.sum(axis=0).tolist()
    height, width = (length - side + 1 for length in maps.shape[1:3])
    rows = sum(tap * maps[:, r : r + height : stride] for r, tap in enumerate(line))
    return sum(tap * rows[:, :, c : c + width : stride] for c, tap in enumerate(line))


def _step(backend, layer, window, is_first):
    """A function of maps for one layer. `window` is the layer before it, if that is one."""
    xp = backend.xp
    if window is not None:
        side, stride = (int(window.settings[key]) for key in ("side", "stride"))

        def pad(maps):
            return padded(xp, maps, side, stride, is_first)

    if layer.kind == "blur":
        taps, n_maps = layer.fixed["taps"].reshape(side, side), layer.n_outputs
        if xp.__name__ != "torch":
            return lambda maps: _blurred_by_slices(pad(maps), taps, stride)
        copies = backend.array(np.tile(taps[..., None], (n_maps, 1, 1, 1)))
        return lambda maps: _convolved(backend, pad(maps), copies, stride, n_maps)
    if layer.kind == "linear" and window is not None:
        weights = layer.learned["weights"]
        filters = backend.array(weights[:, :-1].reshape(len(weights), side, side, -1).copy())
        bias = backend.array(weights[:, -1].copy())
        return lambda maps: _convolved(backend, pad(maps), filters, stride) + bias
    if layer.kind == "linear":
        transposed = backend.array(layer.learned["weights"].T.copy())
        return lambda maps: maps @ transposed
    if layer.kind == "normalise":  # all units share one gain
        weight, level = (float(array.flat[0]) for array in layer.learned.values())
        return lambda maps: maps * (level**2 + weight * (maps * maps).sum(-1)[..., None]) ** -0.5
    if layer.kind == "polarities":
        return lambda maps: xp.concatenate([maps, -maps], -1).clip(0) ** 2
    gain = float(layer.settings["gain"])
    return lambda maps: xp.log(1 + gain * maps)


def top_maps(backend, stack):
    """Returns a function from (n, height, width, 3) images to the top stage's maps."""
    steps, window = [], None
    for layer in stack.layers:
        if layer.kind != "window":
            steps.append(_step(backend, layer, window, is_first=not steps))
        window = layer if layer.kind == "window" else None

    def maps_of(maps):
        for step in steps:
            maps = step(maps)
        return maps

    return backend.compiled(maps_of)
