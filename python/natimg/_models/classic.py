"""ICA, independent subspace analysis and topographic ICA."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import isqrt
from typing import Literal

import numpy as np

import natcore
from natimg._models.estimator import RandomState
from natimg._models.preset import Preset
from natimg._models.recipes.lower_layers import start_filters
from natimg._models.recipes.trainer import Trainer
from natimg._utils.limits import MAX_UNITS, check_choice, check_count
from natimg._utils.types import Array
from natimg.layers import GainControl, Linear, Neighborhoods, Subspaces
from natimg.layers._layer import Layer
from natimg.layers._linear import linear
from natimg.layers._preprocessing import Domain
from natimg.objectives import Objective, ScoreMatching

_ICA_SAMPLES = 200_000
_TERMS = {"log": "log", "sqrt": "root"}


class _Classic(Preset):
    """Whitening, and then filters whose outputs are sparse, alone or in fixed pools."""

    joint, frozen = True, ()
    n_components: int | None
    n_filters: int | None
    remove_dc: bool
    gain_control: bool

    def _check_own_settings(self) -> None:
        for name in ("n_components", "n_filters"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), MAX_UNITS)
        for name in ("remove_dc", "gain_control"):
            check_choice(name, getattr(self, name), (True, False))

    def _with_whitening(self, *layers: Layer) -> Sequence[Layer]:
        return [GainControl(self.n_components, remove_dc=self.remove_dc, name="x"), *layers]

    @property
    def _fewest_filters(self) -> int:
        """Until the data have been whitened, it may be unknown."""
        return self.n_filters or self.n_components or getattr(self, "n_components_", 1)

    @property
    def _domain(self) -> Domain:
        return "rescaled" if self.gain_control else "space"

    def _given_objective(self) -> Objective:
        return ScoreMatching()

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        self._check_enough_filters(self._stack_layers()[0].n_outputs(self.n_components_))
        super()._fit_layers(trainer, start)


@dataclass(eq=False, repr=False)
class ICA(_Classic):
    """Independent component analysis: ``log p(x) = -sum(a * log(cosh(W @ x)))``.

    The filters W are found by symmetric FastICA, and their outputs have unit variance. The weights
    a are then fitted by score matching. With more filters than components, score matching goes on
    to learn the filters too. For vectors that are mixtures of sources, give ``remove_dc=False`` and
    ``gain_control=False``.

    Parameters
    ----------
    n_components : int, optional
        Whitened dimensions to keep; by default all in which the data vary.
    n_filters : int, optional
        By default as many as the components. More make the model overcomplete.
    n_iterations : int
        The most iterations of FastICA, each on up to 200,000 samples.
    remove_dc : bool
        Remove each sample's own mean. Otherwise the mean of the data is removed.
    gain_control : bool
        Fix the norm of each whitened sample. The density then lives on a sphere.
    learn_nonlinearity : {None, "fixed", "together"}
        End with `refit_nonlinearity`, with the filters fixed or learned together with it.
    n_steps : int
        Steps of score matching.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose, warm_start
        As in `EnergyModel`.

    Attributes
    ----------
    filters_, features_ : (n_filters, features), the demixing matrix and the best stimuli
    history_ : list of dict, with the losses of score matching

    References
    ----------
    A. Hyvärinen (1999), Fast and robust fixed-point algorithms for independent component analysis.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 10_000, 8, rng=0)
    >>> own = natimg.ICA(30, n_iterations=30, n_steps=200, random_state=0).fit(small)
    >>> own.filters_.shape, own.transform(small[:5]).shape
    ((30, 64), (5, 30))
    """

    kind = "ica"

    n_components: int | None = None
    n_filters: int | None = None
    _: KW_ONLY
    n_iterations: int = 100
    remove_dc: bool = True
    gain_control: bool = True
    learn_nonlinearity: Literal["fixed", "together"] | None = None
    n_steps: int = 1000
    batch_size: int = 256
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False

    def _check_own_settings(self) -> None:
        super()._check_own_settings()
        check_count("n_iterations", self.n_iterations)

    def _given_layers(self) -> Sequence[Layer]:
        return self._with_whitening(Linear(self._fewest_filters, term="log cosh", name="y1"))

    def _fit_layers(self, trainer: Trainer, start: natcore.Stack | None) -> None:
        n_filters = self._fewest_filters
        if n_filters <= self.n_components_:
            former = start and start.layers[0]

            def by_fastica() -> dict[str, Array]:
                weights = former.learned["weights"] if former else None
                found = start_filters(trainer, n_filters, _ICA_SAMPLES, self.n_iterations, weights)
                return {"filters": found[0]}

            filters = trainer.run.once("filters", by_fastica)["filters"]
            even = natcore.Term("log cosh", np.ones((n_filters, 1), filters.dtype))
            term = former.term if former else even
            start = natcore.Stack([replace(linear(filters, "y1"), term=term)])
            if self.learn_nonlinearity != "together":
                trainer = replace(trainer, frozen=["y1.weights"])
        super()._fit_layers(trainer, start)


@dataclass(eq=False, repr=False)
class ISA(_Classic):
    """Independent subspace analysis: filters in groups, whose energies are independent and sparse.

    The filters start from ICA, grouped by how their magnitudes correlate, and are then learned by
    score matching. Layer 1 is their outputs, and layer 2 is ``log(1 + u)``, with u the sum of their
    squares in each subspace.

    Parameters
    ----------
    n_components, remove_dc, gain_control, learn_nonlinearity
        As in `ICA`.
    n_filters : int, optional
        A multiple of `subspace_size`. By default it is the least that covers the components.
    subspace_size : int
        The filters in a subspace. They come one after another.
    nonlinearity : {"log", "sqrt"}
        Each subspace adds ``-a * log(1 + u)`` to the log density, with `a` learned, or else
        ``-sqrt(1 + u)``.
    n_steps : int
        Steps of score matching, after half as many that start it.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose, warm_start
        As in `EnergyModel`.

    Attributes
    ----------
    filters_, features_ : (n_filters, features), the demixing matrix and the best stimuli
    subspaces_ : (n_filters,) array, the number of each filter's subspace
    history_ : list of dict, with the losses of each stage

    References
    ----------
    A. Hyvärinen and P. O. Hoyer (2000), Emergence of phase- and shift-invariant features by
    decomposition of natural images into independent feature subspaces.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 10_000, 8, rng=0)
    >>> own = natimg.ISA(32, subspace_size=4, n_steps=200, random_state=0).fit(small)
    >>> own.filters_.shape, own.transform(small[:5]).shape
    ((32, 64), (5, 8))
    """

    kind = "isa"

    n_components: int | None = None
    n_filters: int | None = None
    _: KW_ONLY
    subspace_size: int = 4
    nonlinearity: Literal["log", "sqrt"] = "log"
    remove_dc: bool = True
    gain_control: bool = True
    learn_nonlinearity: Literal["fixed", "together"] | None = None
    n_steps: int = 3000
    batch_size: int = 256
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False

    def _check_own_settings(self) -> None:
        super()._check_own_settings()
        check_count("subspace_size", self.subspace_size, MAX_UNITS)
        check_choice("nonlinearity", self.nonlinearity, _TERMS)
        if (self.n_filters or 0) % self.subspace_size:
            raise ValueError(
                f"{self.n_filters} filters do not split into subspaces of {self.subspace_size}"
            )

    def _given_layers(self) -> Sequence[Layer]:
        n_subspaces = -(-self._fewest_filters // self.subspace_size)
        return self._with_whitening(
            Linear(n_subspaces * self.subspace_size, name="y1"),
            Subspaces(self.subspace_size, term=_TERMS[self.nonlinearity], name="y2"),
        )

    @property
    def subspaces_(self) -> Array:
        """The number of each filter's subspace."""
        self._check_fitted()
        return self.weights_[1].argmax(axis=0)


@dataclass(eq=False, repr=False)
class TopographicICA(_Classic):
    """Topographic ICA: filters on a map, on which the energy of each neighborhood is sparse.

    The filters start from ICA, laid out by how their magnitudes correlate, and are then learned by
    score matching. They fill the map in reading order, and its opposite edges are neighbors. Layer
    1 is their outputs, and layer 2 is ``log(1 + u)``, with u the sum of their squares around each
    place.

    Parameters
    ----------
    n_components, remove_dc, gain_control, learn_nonlinearity
        As in `ICA`.
    n_filters : int, optional
        By default it is the least that covers the components and fills the map.
    n_rows : int, optional
        The rows of the map, which must divide `n_filters`. By default the map is square. With 1 it
        is a ring.
    neighborhood : int
        The side of a neighborhood, which is odd.
    nonlinearity, n_steps
        As in `ISA`.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose, warm_start
        As in `EnergyModel`.

    Attributes
    ----------
    filters_, features_ : (n_filters, features), the demixing matrix and the best stimuli
    map_shape_ : (rows, columns)
    history_ : list of dict, with the losses of each stage

    References
    ----------
    A. Hyvärinen, P. O. Hoyer and M. Inki (2001), Topographic independent component analysis.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 10_000, 8, rng=0)
    >>> own = natimg.TopographicICA(36, n_steps=200, random_state=0).fit(small)
    >>> own.filters_.shape, own.map_shape_
    ((36, 64), (6, 6))
    """

    kind = "tica"

    n_components: int | None = None
    n_filters: int | None = None
    _: KW_ONLY
    n_rows: int | None = None
    neighborhood: int = 3
    nonlinearity: Literal["log", "sqrt"] = "log"
    remove_dc: bool = True
    gain_control: bool = True
    learn_nonlinearity: Literal["fixed", "together"] | None = None
    n_steps: int = 3000
    batch_size: int = 256
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False

    def _check_own_settings(self) -> None:
        super()._check_own_settings()
        check_count("neighborhood", self.neighborhood, MAX_UNITS)
        check_choice("nonlinearity", self.nonlinearity, _TERMS)
        if self.n_rows is not None:
            check_count("n_rows", self.n_rows, MAX_UNITS)
        rows, columns = self._map_shape
        if self.n_filters not in (None, rows * columns):
            raise ValueError(
                f"{self.n_filters} filters do not fill a map of {rows} rows: "
                f"take {rows * columns}, or set n_rows"
            )

    @property
    def _map_shape(self) -> tuple[int, int]:
        if self.n_rows:
            return self.n_rows, -(-self._fewest_filters // self.n_rows)
        side = isqrt(self._fewest_filters - 1) + 1
        return side, side

    def _given_layers(self) -> Sequence[Layer]:
        (rows, columns), term = self._map_shape, _TERMS[self.nonlinearity]
        return self._with_whitening(
            Linear(rows * columns, name="y1"),
            Neighborhoods(rows, columns, size=self.neighborhood, term=term, name="y2"),
        )

    @property
    def map_shape_(self) -> tuple[int, int]:
        """The rows and columns of the map."""
        self._check_fitted()
        n_filters = len(self.filters_)
        n_rows = self.n_rows or isqrt(n_filters)
        return n_rows, n_filters // n_rows
