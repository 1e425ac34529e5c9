"""The first layer of a stage: the principal components of each window of the maps below."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

import natcore
from natimg._utils.limits import MAX_UNITS, check_count, check_positive
from natimg._utils.types import Array
from natimg.layers._layer import Layer, Shape
from natimg.layers._linear import Linear, linear
from natimg.layers._whitening import Moments, Whitening, whitening_of
from natimg.layers._window import LARGEST_SIDE, Window, places_after

_FLOOR = 1e-4  # of the median variance; weaker directions hold only rounding


@dataclass(frozen=True, repr=False)
class Whiten(Layer):
    """The whitened principal components of each window, at every place. It starts a stage.

    A model that starts with this layer is one of whole images, and is fitted a stage at a time.
    The layers from one `Whiten` up to the last term before the next `Blur` or `Whiten` are an
    energy model of its outputs, and are fitted as one of vectors would be.

    Parameters
    ----------
    n_components : int
        The most that are kept, the strongest first.
    size : int
        The side of a window, in places of the layer below.
    strength : float
        From 0 to 1: how much of the whitening stays once the stage is fitted. Its first filters
        are learned on white components, and then weigh each by ``deviation**(1 - strength)``. That
        keeps them from amplifying the weakest. They are scaled to outputs of unit variance.
    edge_weight : float
        The weight of a window's outer rows and columns, against 1 at its middle. Below 1, the
        components favor the middle.
    bottleneck : int, optional
        First reduce the features at each place to this many principal components, which makes the
        stage smaller and faster.
    term : None
        This layer cannot have a term.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Whiten(96, 3, strength=0.25)
    Whiten(96, 3, strength=0.25)
    """

    kind = Linear.kind  # the kernels run it as a window, and then linear filters
    is_learned = False
    n_components: int
    size: int
    _: KW_ONLY
    strength: float = 1.0
    edge_weight: float = 1.0
    bottleneck: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.term is not None:
            raise ValueError("Whiten cannot have a term: give it to a layer above")
        check_count("n_components", self.n_components, MAX_UNITS)
        check_count("size", self.size, LARGEST_SIDE)
        if not isinstance(self.strength, int | float) or not 0 <= self.strength <= 1:
            raise ValueError(f"strength must be from 0 to 1, got {self.strength!r}")
        check_positive("edge_weight", self.edge_weight)
        if self.bottleneck is not None:
            check_count("bottleneck", self.bottleneck, MAX_UNITS)

    def parts(self) -> list[Layer]:
        before = [] if self.bottleneck is None else [Bottleneck(self.bottleneck)]
        return [*before, Window(self.size), self]

    def output_shape(self, input_shape: Shape) -> Shape:
        places = places_after(input_shape, self.size, 1)
        n_features = min(input_shape[-1], self.bottleneck or input_shape[-1])
        return *places, min(self.n_components, self.size**2 * n_features)

    def describes(self, fitted: natcore.Layer) -> bool:
        return fitted.n_outputs <= self.n_components

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        return self.from_moments(Moments.of(inputs[:, :-1], remove_dc=False), inputs.dtype)[0]

    def from_moments(self, windows: Moments, dtype: np.dtype) -> tuple[natcore.Layer, Array]:
        """Make the layer from sums over windows.

        Parameters
        ----------
        windows : the count, the sums and the sums of products of the windows' values
        dtype : numpy.dtype

        Returns
        -------
        layer : natcore.Layer
        deviations : (components,) array
            Those of the components before whitening.
        """
        along_a_side = self.edge_weight ** (np.linspace(-1, 1, self.size) ** 2)
        by_place = np.outer(along_a_side, along_a_side).ravel()
        weights = np.repeat(by_place, len(windows.sums) // len(by_place))
        weighted = windows._replace(
            sums=weights * windows.sums, products=np.outer(weights, weights) * windows.products
        )
        found = _principal_components(weighted)
        matrix = found.matrix[: self.n_components]
        filters = np.column_stack([matrix * weights, -matrix @ np.asarray(found.mean)])
        return linear(filters.astype(dtype)), np.sqrt(found.variances[: len(matrix)])


@dataclass(frozen=True, repr=False)
class Bottleneck(Layer):
    """The first part of a `Whiten` that has one."""

    kind = Linear.kind
    is_learned = False
    n_components: int

    def describes(self, fitted: natcore.Layer) -> bool:
        return fitted.n_outputs <= self.n_components

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        return self.from_moments(Moments.of(inputs, remove_dc=False), inputs.dtype)

    def from_moments(self, places: Moments, dtype: np.dtype) -> natcore.Layer:
        """Its rows are orthonormal, so it does not whiten."""
        axes = _principal_components(places).inverse[: self.n_components]
        return linear((axes / np.linalg.norm(axes, axis=1, keepdims=True)).astype(dtype))


def _principal_components(moments: Moments) -> Whitening:
    return whitening_of(moments, np.dtype(float), remove_dc=False, remove_mean=True, floor=_FLOOR)
