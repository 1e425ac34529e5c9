"""Splitting images into folds, so that copies of one never lie on both sides."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from natimg._utils.limits import check_count
from natimg._utils.types import Array
from natimg.neural._responses import ratio
from natimg.neural._stimuli import Stimuli

Split = tuple[Array, Array]  # the numbers of the training images, and of the test images
_SMALLEST_FOLD = 3  # images, for a correlation
_SKETCH_SIZE = 256
_ROWS_AT_ONCE = 1024
# Of an image's own contrast. Saving a photograph as JPEG again changes it by less.
_COPY_DISTANCE = 0.15


class Copies(NamedTuple):
    """A number for each image, which it shares with its copies."""

    exact: Array
    alike: Array  # these also look the same, or have the same label


def copies_among(stimuli: Stimuli, labels: Any = None) -> Copies:
    sketches, contrasts = _sketches(stimuli)
    exact = np.unique(sketches, axis=0, return_inverse=True)[1].ravel()
    numbers = np.arange(len(stimuli))
    pairs = [np.column_stack([numbers, _originals(sketches, contrasts)])]
    for keys in (exact, labels):
        if keys is None:
            continue
        if np.shape(keys) != numbers.shape:
            raise ValueError(
                f"groups needs a label for each of {len(stimuli)} images, got {np.shape(keys)}"
            )
        _, firsts, inverse = np.unique(np.asarray(keys), return_index=True, return_inverse=True)
        pairs.append(np.column_stack([numbers, firsts[inverse]]))
    ends = np.concatenate(pairs).T
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(stimuli),) * 2)
    return Copies(exact, connected_components(graph, directed=False)[1])


def _originals(sketches: Array, contrasts: Array) -> Array:
    """For each image, the first that it looks like and that is no copy itself.

    Copies of copies do not count, or a fine series of gratings would all become one image.
    """
    squares, originals = np.sum(sketches**2, axis=1), np.arange(len(sketches))
    is_original = np.ones(len(sketches), bool)
    for first in range(0, len(sketches), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        distances = squares[rows, None] + squares - 2 * sketches[rows] @ sketches.T
        is_near = distances < (_COPY_DISTANCE * np.minimum(contrasts[rows, None], contrasts)) ** 2
        for number, near in enumerate(is_near, start=first):
            earlier = np.flatnonzero(near[:number] & is_original[:number])
            if len(earlier):
                originals[number], is_original[number] = earlier[0], False
    return originals


def without_repeats(rows: Array, means: Array, exact: Array) -> tuple[Array, Array]:
    """Of those images, one of each set of exact copies; and its mean responses over the set.

    Leave-one-out would otherwise test on an image that it has trained on.
    """
    _, firsts, inverse = np.unique(exact[rows], return_index=True, return_inverse=True)
    if len(firsts) == len(rows):
        return rows, means[rows]
    sums, counts = np.zeros((2, len(firsts), means.shape[1]))
    np.add.at(sums, inverse, np.nan_to_num(means[rows]))
    np.add.at(counts, inverse, ~np.isnan(means[rows]))
    return rows[firsts], ratio(sums, counts)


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
        if n_distinct < _SMALLEST_FOLD * int(folds):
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
        if len(test) < _SMALLEST_FOLD:
            raise ValueError(f"each fold must test at least {_SMALLEST_FOLD} images")
        splits.append((train[~np.isin(copies[train], copies[test])], test))
    tested = np.concatenate([numbers[:0], *(test for _, test in splits)])
    if not len(tested) or len(np.unique(tested)) < len(tested):
        raise ValueError("the folds must test some images, and none of them twice")
    return splits
