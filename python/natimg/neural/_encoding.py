"""An estimator from images to the responses of neurons."""

import warnings
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from skimage.transform import resize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from natimg._utils.limits import MAX_GRID, check_choice, check_count
from natimg._utils.types import Array, Seed
from natimg.analysis._ascent import ascend
from natimg.analysis._extractors import LayerChoice, extractors_of, opened
from natimg.neural._folds import copies_among, without_copies
from natimg.neural._pooling import PooledFeatures
from natimg.neural._readouts import USUAL_GRIDS, ReadoutKind, fit_readout, standardize
from natimg.neural._receptive_fields import N_PROBED, gaussian_fit, sensitivities
from natimg.neural._responses import (
    as_trials,
    correlations,
    known_mean,
    noise_ceiling,
    ratio,
    share_of_ceiling,
    summary_of,
    varies,
)
from natimg.neural._stimuli import Framing, Pair, Stimuli

FEWEST_IMAGES = 5
_N_SURVEYED = 500  # training images, for the statistics of their pixels
_FAR_OUTSIDE = 4  # times the range of the training images
_PIXELS_FOR_A_JITTER = 40


class Extremes(NamedTuple):
    """What `EncodingModel.extreme_images` gives."""

    most: Array
    least: Array


class EncodingModel(RegressorMixin, BaseEstimator):
    """Predict neurons' responses to images, by a linear readout of a model's features.

    The feature maps are averaged over the cells of a grid, and standardized. Signed outputs keep
    their sign, as two rectified halves. The model itself is not trained.

    Parameters
    ----------
    model : a fitted model, `GaborBank`, `Pixels`, PyTorch module or function
        A path, or the name of a pretrained model, stands for that model. A module gets
        (n, channels, height, width) images from 0 to 1, so put any normalization inside it. A
        function gets (n, height, width) arrays, with any channels last, and gives (n, features) or
        maps of (n, units, rows, columns).
    layer : int or str, or a list of them, optional
        By default the top. For a PyTorch module it is the name of a submodule.
    grid : int, optional
        Cells along each side: by default 4, or 8 for the Gaussian readout.
    readout : {"ridge", "gaussian"}
        "ridge" has a weight for each unit in each cell. "gaussian" gives each neuron a round
        receptive field, times a weight for each unit, and so needs fewer images. Both have a
        penalty for each neuron, which is chosen by leave-one-out.
    size : int or (int, int), optional
        Resize the images, after any crop: to that short side, or to that height and width.
    crop : float or (float, float), optional
        The side, or the height and width, of the part that is kept.
    center : (float, float)
        How far down and to the right of the image's middle the crop's middle lies.
    pixels_per_degree : float, optional
        That of the images as they are given. `crop` and `center` are then in degrees.
    resolution : float, optional
        In place of `size`: the pixels for each degree after resizing.
    stride : int, optional
        For a model of patches, the pixels between its windows; by default an eighth of a patch.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    preparation_ : named tuple
        What was done to the images: their `original` size, the crop's `box` (top, left, height and
        width), and the resulting `size` and `pixels_per_degree`. Print it for a sentence.
    coef_ : (neurons, units, grid, grid) array
        Weights on the pooled features. A signed layer's negative halves follow its positive ones.
    intercept_, alpha_ : (neurons,) arrays
        `alpha_` is the ridge penalty, which is NaN for a neuron that never varied.
    field_centers_, field_widths_ : (neurons, 2) and (neurons,) arrays
        The row, column and standard deviation of a round Gaussian that is fitted to each
        `receptive_field`, in pixels of the original images.

    Examples
    --------
    >>> rates = model.transform(patches, 2)[:, :3]
    >>> encoder = neural.EncodingModel(model, layer=2, grid=4).fit(patches[:800], rates[:800])
    >>> encoder.predict(patches[800:]).shape
    (200, 3)
    >>> encoder.score(patches[800:], rates[800:]) > 0.5
    True
    """

    def __init__(
        self,
        model: Any = "three-layer",
        layer: LayerChoice = None,
        grid: int | None = None,
        *,
        readout: ReadoutKind = "ridge",
        size: int | tuple[int, int] | None = None,
        crop: float | Pair | None = None,
        center: Pair = (0, 0),
        pixels_per_degree: float | None = None,
        resolution: float | None = None,
        stride: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.layer = layer
        self.grid = grid
        self.readout = readout
        self.size = size
        self.crop = crop
        self.center = center
        self.pixels_per_degree = pixels_per_degree
        self.resolution = resolution
        self.stride = stride
        self.verbose = verbose

    def __sklearn_clone__(self) -> Self:
        """The model stays fitted."""
        settings = self.get_params(deep=False)
        return type(self)(settings.pop("model"), **deepcopy(settings))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.target_tags.multi_output = True
        return tags

    # ---- Fitting and predicting ----

    def _stimuli(self, images: Any, n_channels: int | None = None) -> Stimuli:
        settings = self.size, self.crop, self.center, self.pixels_per_degree, self.resolution
        return Stimuli(images, Framing(*settings), n_channels)

    def _pooling(self, stimuli: Stimuli, layer: LayerChoice) -> PooledFeatures:
        check_choice("readout", self.readout, USUAL_GRIDS)
        grid = USUAL_GRIDS[self.readout] if self.grid is None else self.grid
        check_count("grid", grid, MAX_GRID)
        if self.stride is not None:
            check_count("stride", self.stride)
        extractors = extractors_of(opened(self.model), layer, stimuli.form, grid, self.stride)
        return PooledFeatures(extractors, grid)

    def _label(self) -> str | None:
        return "features" if self.verbose else None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a readout for each neuron, to its mean response to each image.

        Parameters
        ----------
        X : images
            An array of (n, height, width), with any channels last; a list of images or of their
            files; a folder; or what `load_images` returns. uint8 and uint16 are scaled to 0 to 1,
            and so are other values that clearly run from 0 to 255.
        y : (n, neurons) or (n, neurons, repeats) array
            NaN marks a missing trial. A neuron that never varies is predicted to stay as it is.

        Returns
        -------
        The fitted estimator.
        """
        stimuli = self._stimuli(X)
        trials = summary_of(as_trials(y, len(stimuli)))
        check_predictable(trials.means)
        pooling = self._pooling(stimuli, self.layer)
        features = pooling.of(stimuli, self._label())
        features, means = without_copies(features, trials, copies_among(stimuli).alike)
        check_predictable(means)
        offsets, scales = standardize(features, self.readout)
        readout = fit_readout(features, means, self.readout)
        weights = readout.weights.reshape(-1, *features.shape[1:])
        surveyed = slice(None, None, -(-len(stimuli) // _N_SURVEYED))
        self._survey(np.array([stimuli[number] for number in range(len(stimuli))[surveyed]]))
        self.coef_ = weights / scales.astype(np.float32)
        self.intercept_ = readout.intercepts - np.tensordot(self.coef_, offsets.astype(float), 3)
        self.alpha_ = readout.penalties
        self.preparation_ = stimuli.preparation
        self._is_signed, self._are_vectors = pooling.is_signed, stimuli.are_vectors
        self._is_one_neuron, self._were_files = np.ndim(y) == 1, stimuli.are_files
        return self

    def _survey(self, images: Array) -> None:
        self._image_shape = images.shape[1:]
        self._mean_color = images.mean(axis=(0, 1, 2))
        self._contrast = float(np.sqrt(images.var(axis=(1, 2)).mean()))
        self._range = float(images.min()), float(images.max())
        self._probed = images[np.linspace(0, len(images) - 1, N_PROBED, dtype=int)]
        self._sensitivities: Array | None = None

    def _fitted_pooling(self, stimuli: Stimuli) -> PooledFeatures:
        pooling = self._pooling(stimuli, self.layer)
        pooling.is_signed = self._is_signed
        return pooling

    def _new_stimuli(self, images: Any) -> Stimuli:
        check_is_fitted(self)
        stimuli = self._stimuli(images, self._image_shape[2])
        if not self._are_vectors and np.ptp(stimuli.range) > _FAR_OUTSIDE * np.ptp(self._range):
            warnings.warn(
                "these images run from {:.4g} to {:.4g}, and those that it was fitted to from "
                "{:.4g} to {:.4g}: are they in other units?".format(*stimuli.range, *self._range),
                stacklevel=3,
            )
        return stimuli

    def _prepared(self, images: Array) -> Stimuli:
        """Of images that have been cropped and resized already."""
        stimuli = Stimuli(images, Framing())
        stimuli.preparation = stimuli.preparation._replace(white=1)
        stimuli.are_files, stimuli.are_vectors = self._were_files, self._are_vectors
        return stimuli

    def _predictions(self, stimuli: Stimuli, label: str | None = None) -> Array:
        pooling = self._fitted_pooling(stimuli)
        if stimuli.shape[:2] != self._image_shape[:2]:
            raise ValueError(
                "the encoding model was fitted to images of {} x {} pixels, after any crop and "
                "resizing, and these have {} x {}".format(
                    *self._image_shape[:2], *stimuli.shape[:2]
                )
            )
        features = pooling.of(stimuli, label)
        if features.shape[1:] != self.coef_.shape[1:]:
            raise ValueError("these images have other channels than those that it was fitted to")
        flat_weights = self.coef_.reshape(len(self.coef_), -1).astype(float)
        chunks = np.array_split(features.reshape(len(features), -1), -(-len(features) // 1024))
        return np.concatenate([chunk @ flat_weights.T for chunk in chunks]) + self.intercept_

    def predict(self, X: Any) -> Array:
        """The expected response of each neuron to each image.

        Parameters
        ----------
        X : images
            As in `fit`.

        Returns
        -------
        (n, neurons) array
        """
        predictions = self._predictions(self._new_stimuli(X), self._label())
        return predictions[:, 0] if self._is_one_neuron else predictions

    def neuron_scores(self, X: Any, y: Any, *, normalize: bool = False) -> Array:
        """The correlation of each neuron's mean responses with their prediction.

        Parameters
        ----------
        X, y
            As in `fit`, but for images that it was not fitted to.
        normalize : bool
            Divide by the neuron's `noise_ceiling`, which needs repeats. The result can exceed 1 by
            chance.

        Returns
        -------
        (neurons,) array
            It is NaN for a neuron that never varies.
        """
        stimuli = self._new_stimuli(X)
        trials = as_trials(y, len(stimuli))
        ceilings = noise_ceiling(trials) if normalize else np.ones(trials.shape[1])
        predictions = self._predictions(stimuli, self._label())
        if predictions.shape[1] != trials.shape[1]:
            raise ValueError(
                f"it was fitted to {predictions.shape[1]} neurons, and there are {trials.shape[1]}"
            )
        return ratio(correlations(predictions, known_mean(trials, axis=2)), ceilings)

    def score(self, X: Any, y: Any, *, normalize: bool = False) -> float:
        """The mean of `neuron_scores`, over the neurons that vary.

        Parameters
        ----------
        X, y
            As in `neuron_scores`.
        normalize : bool
            Divide by the mean `noise_ceiling`, which needs repeats.

        Returns
        -------
        float
        """
        ceilings = noise_ceiling(y) if normalize else None
        scores = self.neuron_scores(X, y)
        return float(
            known_mean(scores, 0) if ceilings is None else share_of_ceiling(scores, ceilings)
        )

    # ---- What a neuron responds to ----

    def _measured_fields(self) -> Array:
        """They are measured for all the neurons at once, when the first is asked for."""
        check_is_fitted(self)
        if self._sensitivities is None:
            self._sensitivities = sensitivities(
                lambda images: self._predictions(self._prepared(images)), self._probed
            )
        return self._sensitivities

    @property
    def field_centers_(self) -> Array:
        """Each receptive field's row and column, in pixels of the original images."""
        shares = np.array([gaussian_fit(field)[:2] for field in self._measured_fields()])
        top, left, height, width = self.preparation_.box
        return shares * (height, width) + (top, left) - 0.5

    @property
    def field_widths_(self) -> Array:
        """Each receptive field's standard deviation, in pixels of the original images."""
        shares = np.array([gaussian_fit(field)[2] for field in self._measured_fields()])
        return shares * np.sqrt(np.prod(self.preparation_.box[2:]))

    def _check_neuron(self, neuron: int) -> None:
        check_is_fitted(self)
        check_count("neuron", neuron, len(self.coef_) - 1, low=0)

    def receptive_field(self, neuron: int) -> Array:
        """Where in the image a neuron's predicted response comes from.

        It is how much the prediction changes when a small part of a training image is replaced by
        that of another, at each of 12 x 12 places. The estimator keeps 24 of the images for this.

        Parameters
        ----------
        neuron : int

        Returns
        -------
        (height, width) array
            From 0 to 1, over the images as they are after any crop and resizing.
        """
        self._check_neuron(neuron)
        field = resize(self._measured_fields()[neuron], self._image_shape[:2], order=3, mode="edge")
        return field / (field.max() or 1)

    def extreme_images(self, X: Any, n: int = 5) -> Extremes:
        """The images that are predicted to drive each neuron most, and least.

        Parameters
        ----------
        X : images
            As in `fit`. They need never have been shown.
        n : int

        Returns
        -------
        most, least : (neurons, n) arrays
            The images' numbers, with the most extreme first. Those of a neuron that never varied
            mean nothing.
        """
        check_count("n", n)
        order = np.argsort(self._predictions(self._new_stimuli(X)).T, axis=1, kind="stable")
        return Extremes(order[:, ::-1][:, :n], order[:, :n])

    def optimal_image(self, neuron: int, *, n_steps: int = 50, rng: Seed = 0) -> Array:
        """Synthesize an image that is predicted to drive a neuron strongly, by gradient ascent.

        The image keeps within the training images' range of values, and their usual contrast. The
        ascent is that of `analysis.optimal_images`, which favors natural patterns.

        Parameters
        ----------
        neuron : int
        n_steps : int
        rng : int or Generator
            For the noise that the image starts from.

        Returns
        -------
        (height, width) array, with any channels last
            It has the size that the images have after any crop and resizing.
        """
        self._check_neuron(neuron)
        check_count("n_steps", n_steps)
        rng = np.random.default_rng(rng)
        pooling = self._fitted_pooling(self._prepared(self._probed))

        def gradient(patterns: Array) -> Array:
            return pooling.gradient(self._shown(patterns[0]), self.coef_[neuron], rng)[None]

        jitter = min(self._image_shape[:2]) // _PIXELS_FOR_A_JITTER
        image = self._shown(ascend(gradient, (1, *self._image_shape), n_steps, jitter, rng)[0])
        return image[..., 0] if image.shape[2] == 1 else image

    def _shown(self, pattern: Array) -> Array:
        image = self._mean_color + self._contrast * pattern
        return image.clip(*self._range).astype(np.float32)


def check_predictable(means: Array) -> None:
    if len(means) < FEWEST_IMAGES:
        raise ValueError(
            f"too few distinct images: there are {len(means)}, and it needs {FEWEST_IMAGES}"
        )
    if not varies(means).any():
        raise ValueError("no neuron's response varies from image to image")
