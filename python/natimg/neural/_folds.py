"""Splitting images into folds, so that copies of one never lie on both sides."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from natimg._models.sliding_window import cell_weights
from natimg._utils.limits import check_count
from natimg._utils.types import Array
from natimg.neural._responses import Summary, membership
from natimg.neural._stimuli import Stimuli

Split = tuple[Array, Array]  # the numbers of the training images, and of the test images
_SMALLEST_FOLD = 3  # images, for a correlation
_SKETCH_SIZE = 256
_ROWS_AT_ONCE = 1024
_WEIGHT_OF_COLOR = 0.3  # which JPEG keeps less well than brightness
_COARSE_SIDE, _SMALLEST_BLOCK = 16, 4
# How far a copy may lie from its original: pixel by pixel, and in the means of blocks of pixels,
# which JPEG changes much less. Each is a share of the image's own contrast, or if that is low, of
# the usual difference between the images.
_OF_CONTRAST = np.array([0.7, 0.12])
_OF_DIFFERENCE = np.array([0.06, 0.02])
_MOST_OF_DIFFERENCE = np.array([0.5, 0.1])  # for images that share a background


class Copies(NamedTuple):
    """A number from 0 for each image, which it shares with its copies."""

    exact: Array
    alike: Array  # these also look the same
    grouped: Array  # and these may also have the same label


def copies_among(stimuli: Stimuli, labels: Any = None) -> Copies:
    sketches, contrasts = _sketches(stimuli)
    exact = np.unique(sketches[0], axis=0, return_inverse=True)[1].ravel()
    alike = _joined(exact, _originals(sketches, contrasts))
    if labels is not None and np.shape(labels) != exact.shape:
        raise ValueError(
            f"groups needs a label for each of {len(stimuli)} images, got {np.shape(labels)}"
        )
    return Copies(exact, alike, alike if labels is None else _joined(alike, np.asarray(labels)))


def _joined(*labelings: Array) -> Array:
    """Images get one label if they have one in any of the labelings."""
    n_images, firsts = len(labelings[0]), []
    for labels in labelings:
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    ends = np.tile(np.arange(n_images), len(labelings)), np.concatenate(firsts)
    graph = coo_array((np.ones(len(ends[0]), bool), ends), (n_images, n_images))
    return connected_components(graph, directed=False)[1]


def _originals(sketches: Array, contrasts: Array) -> Array:
    """For each image, the first that it looks like and that is no copy itself.

    Copies of copies do not count, or a fine series of gratings would all become one image.
    """
    squares = np.sum(sketches**2, axis=2)
    differences = np.sqrt(2 * squares.mean(axis=1))
    reaches = np.clip(
        _OF_CONTRAST * contrasts, _OF_DIFFERENCE * differences, _MOST_OF_DIFFERENCE * differences
    )
    originals, is_original = np.arange(len(contrasts)), np.ones(len(contrasts), bool)
    for first in range(0, len(contrasts), _ROWS_AT_ONCE):
        rows, is_near = slice(first, first + _ROWS_AT_ONCE), np.array(True)
        for own, square, reach in zip(sketches, squares, reaches.T):
            distances = square[rows, None] + square - 2 * own[rows] @ own.T
            is_near = is_near & (distances < np.minimum(reach[rows, None], reach) ** 2)
        for number, near in enumerate(is_near, start=first):
            earlier = np.flatnonzero(near[:number] & is_original[:number])
            if len(earlier):
                originals[number], is_original[number] = earlier[0], False
    return originals


def without_copies(features: Array, trials: Summary, alike: Array) -> tuple[Array, Array]:
    """The mean features and the mean responses of each set of copies.

    Leave-one-out would otherwise test on an image that it has trained on.
    """
    labels = np.unique(alike, return_inverse=True)[1]
    if labels.max() + 1 == len(labels):
        return features, trials.means
    sums = membership(labels) @ features.reshape(len(features), -1)
    sums /= np.bincount(labels)[:, None]
    return sums.reshape(-1, *features.shape[1:]), trials.merged(labels).means


def _sketches(stimuli: Stimuli) -> tuple[Array, Array]:
    """Short vectors with nearly the images' own distances, as (2, n, size); and contrasts, (n, 2).

    The first of each two is for the pixels, and the second for the means of blocks.
    """
    down, across = (
        cell_weights(side, int(np.clip(side // _SMALLEST_BLOCK, 1, _COARSE_SIDE)))
        for side in stimuli.shape[:2]
    )
    n_values = int(np.prod(stimuli.shape))
    rng = np.random.default_rng(0)
    signs, bins = rng.choice([-1.0, 1.0], n_values), rng.permutation(n_values) % _SKETCH_SIZE
    projection = coo_array((signs, (np.arange(n_values), bins)), (n_values, _SKETCH_SIZE)).tocsr()
    sketches, contrasts = [], []
    for images in stimuli.batches():
        gray = images.mean(axis=-1, keepdims=True)
        fine = np.moveaxis(gray + _WEIGHT_OF_COLOR * (images - gray), -1, 1)
        coarse = fine if stimuli.are_vectors else down @ fine @ across.T
        flat = [each.reshape(len(images), -1) for each in (fine, coarse)]
        sketches.append([each @ projection[: each.shape[1]] for each in flat])
        variances = [each.var(axis=(2, 3), dtype=float).mean(axis=1) for each in (fine, coarse)]
        contrasts.append(np.sqrt(np.transpose(variances) * [each.shape[1] for each in flat]))
    whole = np.concatenate(sketches, axis=1)
    return whole - whole.mean(axis=1, keepdims=True), np.concatenate(contrasts)


def splits_of(folds: Any, copies: Array, rng: np.random.Generator) -> list[Split]:
    """`folds` is a count, a scikit-learn splitter, or pairs of training and test images."""
    n_images, n_distinct = len(copies), copies.max() + 1
    if isinstance(folds, Integral):
        check_count("folds", folds, low=2)
        if n_distinct < _SMALLEST_FOLD * int(folds):
            merged = f", and the {n_images} are copies of those" * int(n_distinct < n_images)
            raise ValueError(f"{folds} folds need more than {n_distinct} distinct images{merged}")
        fold_of = (rng.permutation(n_distinct) % folds)[copies]
        folds = [(fold_of != fold, fold_of == fold) for fold in range(folds)]
    elif hasattr(folds, "split") and not isinstance(folds, str):
        takes_groups = "Group" in type(folds).__name__
        folds = folds.split(copies, groups=copies if takes_groups else None)
    if not isinstance(folds, Iterable) or isinstance(folds, str):
        raise ValueError(
            f"folds must be a count, a splitter, or (train, test) pairs; got {folds!r}"
        )
    splits, numbers = [], np.arange(n_images)
    for train, test in folds:
        train, test = numbers[train], numbers[test]
        if len(test) < _SMALLEST_FOLD:
            raise ValueError(f"each fold must test at least {_SMALLEST_FOLD} images")
        splits.append((train[~np.isin(copies[train], copies[test])], test))
    tested = np.concatenate([numbers[:0], *(test for _, test in splits)])
    if not len(tested) or len(np.unique(tested)) < len(tested):
        raise ValueError("the folds must test some images, and none of them twice")
    return splits
