"""Choosing the strongest patches, without two that are near copies."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from natimg._data.geometry import Geometry
from natimg._utils.types import Array

_BLOCK = 4  # patches overlap if they have a square of this side in common
_BLOCKS_ACROSS = 8  # of a candidate's, that are looked for in the chosen patches
_SAME_LOOK = 0.8  # a correlation of pixels
_MOST_CANDIDATES = 300


def distinct_best(ranking: Array, patches: Array, patch: Geometry, n: int) -> Array:
    """The first `n` of each row of `ranking`, passing over those that overlap an earlier one
    or look the same, as patches along one edge do.

    If too few are left, the best of those that were passed over come last.
    """
    side = min(_BLOCK, *patch.sides)
    step = max(1, min(patch.sides) // _BLOCKS_ACROSS)
    multipliers = np.random.default_rng(0).integers(2**63, size=(side, side), dtype=np.uint64)

    @cache
    def fingerprints(number: int) -> Array:
        """Of the square at each frame, row and column; 0 for flat ones, which prove nothing."""
        pixels = np.float32(patch.unfold(patches[number])[0, ..., 0])
        bits = pixels.view(np.uint32).astype(np.uint64)
        squares = sliding_window_view(bits, (side, side), axis=(1, 2))
        return np.einsum("frcij,ij->frc", squares - squares[..., :1, :1], multipliers)

    @cache
    def look(number: int) -> Array:
        pixels = np.ravel(patches[number]).astype(np.float32)
        pixels -= pixels.mean()
        return pixels / (np.linalg.norm(pixels) or 1)

    def choose(candidates: list[int]) -> list[int]:
        chosen: list[int] = []
        seen: set[int] = set()
        for number in candidates:
            if len(chosen) == n:
                break
            if any(look(number) @ look(other) > _SAME_LOOK for other in chosen):
                continue
            own = fingerprints(number)
            if seen.isdisjoint(own[:, ::step, ::step].ravel().tolist()):
                chosen.append(number)
                seen.update(own[own != 0].tolist())
        return [*chosen, *(number for number in candidates if number not in chosen)][:n]

    return np.array([choose(row) for row in ranking[:, : max(n, _MOST_CANDIDATES)].tolist()])
