"""One vector for each image, for a classifier."""

import os
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from natimg._data.frame_source import (
    FrameSource,
    check_not_one_rgb_tensor,
    frame_source_in,
    frame_source_of,
    frame_source_of_array,
    open_like,
    scenes_of,
)
from natimg._data.geometry import Geometry
from natimg._data.image_set import ImageSet
from natimg._data.in_memory import as_numbers, as_pixels
from natimg._models.energy_model import EnergyModel, check_energy_model
from natimg._models.fitted import image_geometry
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import inner_model
from natimg._models.sliding_window import (
    Padding,
    Pooling,
    check_pooling,
    check_sliding,
    sliding_window,
)
from natimg._utils.types import Array, PathLike
from natimg.layers._numbering import has_signed_outputs

_LONGEST_PICTURE = 4  # times its short side


class ImageFeatures(TransformerMixin, BaseEstimator):
    """Turn images of any sizes into vectors: a layer's feature maps, pooled over a grid.

    Parameters
    ----------
    model : any fitted model or prior, path, or the name of a pretrained one
        It is not trained here, and stays fitted when this is cloned.
    layer, stride, padding
        As in the model's `feature_maps`.
    grid : int
        Each map is cut into grid x grid cells. A row is (units, grid, grid), flattened.
    pooling : {"mean", "max"}
        Of the outputs' magnitudes, within each cell.
    signed : bool
        Keep the sign of a layer that has one: all its units' positive halves are then followed by
        their negative halves, which doubles the row.

    Attributes
    ----------
    model_ : the model itself

    Examples
    --------
    >>> features = natimg.ImageFeatures(model, layer=3, grid=2, stride=8)
    >>> features.fit_transform([clean, photo]).shape
    (2, 200)
    """

    signed = _in_halves = False  # in a pickle of an earlier release

    def __init__(
        self,
        model: EnergyModel | PathLike = "three-layer",
        *,
        layer: int | str | None = None,
        grid: int = 2,
        pooling: Pooling = "mean",
        stride: int = 1,
        padding: Padding = "valid",
        signed: bool = False,
    ) -> None:
        self.model = model
        self.layer = layer
        self.grid = grid
        self.pooling = pooling
        self.stride = stride
        self.padding = padding
        self.signed = signed

    def __sklearn_clone__(self) -> Self:
        return type(self)(**deepcopy(self.get_params(deep=False)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Open the model and check the settings. Nothing is learned.

        Parameters
        ----------
        X, y : ignored

        Returns
        -------
        self
        """
        check_sliding(self.stride, self.padding)
        check_pooling(self.grid, self.pooling)
        model: Any = self.model
        if isinstance(model, str | os.PathLike):
            model = load_or_pretrained(model)
        model = inner_model(model)
        check_energy_model(model)
        self._patch = image_geometry(model)
        stack = model.to_stack(self.layer)
        self._in_halves = bool(self.signed) and has_signed_outputs(stack)
        self._n_units = (1 + self._in_halves) * stack.n_outputs
        self.model_: EnergyModel = model
        return self

    def transform(self, X: Any) -> Array:
        """The pooled feature maps of each image.

        Parameters
        ----------
        X : array, tensor, list, folder, or what `load_images` returns
            The images, with any channels last. A list holds images or their files. For a model of
            video, each item is a clip, and is pooled over time too.

        Returns
        -------
        (images, units * grid**2) array
        """
        check_is_fitted(self)
        stack, strides = self.model_.to_stack(self.layer), (int(self.stride), int(self.stride))
        rows = [np.empty((0, self._n_units * self.grid**2), stack.dtype)]
        try:
            for source in self._frame_source_in(X):
                sliding = sliding_window(
                    stack, self._patch, source, strides, self.padding, self.model_.preprocessing_
                )
                sliding.check_fits()
                rows += sliding.pooled(self.grid, self.pooling, self._in_halves)
        except ValueError as error:
            raise ValueError(f"image {sum(map(len, rows))}: {error}") from error
        return np.concatenate(rows)

    def _frame_source_in(self, X: Any) -> Iterator[FrameSource]:
        patch = self._patch
        if isinstance(X, str | os.PathLike):
            X = open_like(X, patch, self.model_.reading_)
        if isinstance(X, ImageSet):
            return (frame_source_in(X, scene, patch) for scene in scenes_of(X, patch))
        if isinstance(X, Image.Image):
            X = [X]
        if not isinstance(X, list | tuple | Iterator):
            check_not_one_rgb_tensor(X, patch)
            X, _ = as_pixels(X)  # which takes a table by its rows
            if X.dtype.kind in "fiub" and patch.frames == 1:
                return iter(
                    [frame_source_of_array(_unflattened(as_numbers(X)), patch)] if len(X) else []
                )
            X = X[:, 0] if X.shape[1:] == (1,) else X
        return map(self._frame_source_of_item, X)

    def _frame_source_of_item(self, item: Any) -> FrameSource:
        source = frame_source_of(item, self._patch, self.model_.reading_)
        if source.is_stack and source.shape[0] > 1:  # its rows would not match the labels
            raise ValueError(
                f"it is a stack of {source.shape[0]} images, and each item of a list must be one, "
                "with any channels last"
            )
        return source

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of `transform`.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        array of str
            The names are like "unit3_row0_column1".
        """
        check_is_fitted(self)
        cells = np.ndindex(self._n_units, self.grid, self.grid)
        names = [f"unit{unit}_row{row}_column{column}" for unit, row, column in cells]
        return np.array(names, dtype=object)


def _unflattened(X: Array) -> Array:
    """scikit-learn's own data sets flatten their square images."""
    if X.ndim != 2 or not (square := Geometry.flattened(X.shape[1])):
        return X
    if max(X.shape) <= _LONGEST_PICTURE * min(X.shape):
        raise ValueError(
            f"shape {X.shape} could be one image, or {len(X)} flattened ones: give [X], or "
            f"X.reshape(-1, {square.rows}, {square.columns})"
        )
    return X.reshape(-1, *square.sides)
