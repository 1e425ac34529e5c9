"""Splitting images into folds, so that copies of one never lie on both sides."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from natimg._utils.limits import check_count
from natimg._utils.types import Array
from natimg.neural._stimuli import Stimuli

Split = tuple[Array, Array]  # the numbers of the training images, and of the test images
_SKETCH_SIZE = 256
_ROWS_AT_ONCE = 1024
# Of an image's own contrast. Saving a photograph as JPEG again changes it by less.
_COPY_DISTANCE = 0.15


def copies_among(stimuli: Stimuli, labels: Any = None) -> Array:
    """A number for each image, which it shares with those that look the same or share its label."""
    sketches, contrasts = _sketches(stimuli)
    squares, pairs = np.sum(sketches**2, axis=1), []
    for first in range(0, len(sketches), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        distances = squares[rows, None] + squares - 2 * sketches[rows] @ sketches.T
        allowed = (_COPY_DISTANCE * np.minimum(contrasts[rows, None], contrasts)) ** 2
        is_near = distances <= allowed + 1e-12 * squares.mean()
        pairs.append(np.argwhere(is_near) + np.array([first, 0]))
    if labels is not None:
        if np.shape(labels) != (len(stimuli),):
            raise ValueError(
                f"groups needs a label for each of {len(stimuli)} images, got {np.shape(labels)}"
            )
        _, firsts, numbers = np.unique(np.asarray(labels), return_index=True, return_inverse=True)
        pairs.append(np.column_stack([np.arange(len(stimuli)), firsts[numbers]]))
    ends = np.concatenate(pairs).T
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(stimuli),) * 2)
    return connected_components(graph, directed=False)[1]


def _sketches(stimuli: Stimuli) -> tuple[Array, Array]:
    """Short vectors with nearly the images' own distances; and the norms of their contrast."""
    n_values = int(np.prod(stimuli.shape))
    rng = np.random.default_rng(0)
    signs, bins = rng.choice([-1.0, 1.0], n_values), rng.permutation(n_values) % _SKETCH_SIZE
    projection = coo_array((signs, (np.arange(n_values), bins)), (n_values, _SKETCH_SIZE)).tocsr()
    sketches, contrasts = [], []
    for images in stimuli.batches():
        sketches.append(images.reshape(len(images), -1) @ projection)
        contrasts.append(np.sqrt(n_values * images.var(axis=(1, 2), dtype=float).mean(axis=1)))
    whole = np.concatenate(sketches)
    return whole - whole.mean(axis=0), np.concatenate(contrasts)


def splits_of(folds: Any, copies: Array, rng: np.random.Generator) -> list[Split]:
    """`folds` is a count, a scikit-learn splitter, or pairs of training and test images."""
    n_images, n_distinct = len(copies), copies.max() + 1
    if isinstance(folds, Integral):
        check_count("folds", folds, low=2)
        if n_distinct < 2 * int(folds):
            raise ValueError(f"{folds} folds need more than {n_distinct} distinct images")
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
        splits.append((train[~np.isin(copies[train], copies[test])], test))
    tested = np.concatenate([numbers[:0], *(test for _, test in splits)])
    if not len(tested) or len(np.unique(tested)) < len(tested):
        raise ValueError("the folds must test some images, and none of them twice")
    return splits
