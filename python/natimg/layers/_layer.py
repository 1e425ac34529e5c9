"""What every layer says about itself in Python. Its passes are in natcore's `layers/`."""

import keyword
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import ClassVar, get_args

import numpy as np

import natcore
from natcore._stack import NAME_SIZE, Phi
from natimg._utils.types import Array

TermFunction = Callable[[Array], Array]
Shape = tuple[int, ...]
TERM_NAMES = get_args(Phi)
CONSTANT = "constant"  # of the log density, which is named beside the layers' arrays


@dataclass(frozen=True, repr=False)
class Layer(ABC):
    """The description of a layer, which fitting never changes.

    `start` makes the `natcore.Layer` that is trained: plain data, which is also the stored form.
    """

    kind: ClassVar[str]  # its name in natcore
    lower_bounds: ClassVar[Mapping[str, float]] = {}  # of learned arrays
    is_learned: ClassVar[bool] = True
    _: KW_ONLY
    term: str | TermFunction | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        is_named = isinstance(self.term, str) and self.term in TERM_NAMES
        if not (self.term is None or is_named or callable(self.term)):
            raise ValueError(
                f"term must be a function or one of {', '.join(map(repr, TERM_NAMES))}, "
                f"got {self.term!r}"
            )
        if self.name is not None and not _is_valid_name(self.name):
            raise ValueError(
                f"a layer's name must be a Python name of up to {NAME_SIZE - 1} ASCII characters "
                f"that starts with a letter, and not {CONSTANT!r}; got {self.name!r}"
            )

    def __repr__(self) -> str:
        given = [each for each in fields(self) if getattr(self, each.name) != each.default]
        positional = [repr(getattr(self, each.name)) for each in given if not each.kw_only]
        keywords = [
            f"{each.name}={_shown(getattr(self, each.name))}" for each in given if each.kw_only
        ]
        return f"{type(self).__name__}({', '.join(positional + keywords)})"

    def n_outputs(self, n_inputs: int) -> int:
        """The most outputs that it can give. It raises ValueError if it cannot take the inputs.

        Parameters
        ----------
        n_inputs : int

        Returns
        -------
        int
        """
        return n_inputs

    def output_shape(self, input_shape: Shape) -> Shape:
        """The shape of its output for one sample.

        Parameters
        ----------
        input_shape : tuple of int
            It is (features,), or (rows, columns, features) in a convolutional model.

        Returns
        -------
        tuple of int
        """
        return *input_shape[:-1], self.n_outputs(input_shape[-1])

    def describes(self, fitted: natcore.Layer) -> bool:
        """Whether its settings are those of a fitted layer of its kind, as a warm start needs.

        Parameters
        ----------
        fitted : natcore.Layer

        Returns
        -------
        bool
        """
        return self.n_outputs(fitted.n_inputs) == fitted.n_outputs

    def parts(self) -> "list[Layer]":
        """A description of each of the kernels' layers that it is made of."""
        return [self]

    @abstractmethod
    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        """Make the initial layer that training starts from, without its term.

        Parameters
        ----------
        inputs : (n, features) array
            Samples of the layer's input.
        rng : numpy.random.Generator

        Returns
        -------
        natcore.Layer
        """

    def step_sizes(self, n_inputs: int) -> dict[str, float]:
        """Adam's step size for each learned array.

        Parameters
        ----------
        n_inputs : int

        Returns
        -------
        dict of float, by the arrays' names
        """
        return {}


def _is_valid_name(name: object) -> bool:
    """It must also serve as a field of `responses`, and as a variable in MATLAB."""
    if not isinstance(name, str) or keyword.iskeyword(name) or name == CONSTANT:
        return False
    return name.isascii() and name.isidentifier() and name[0] != "_" and len(name) < NAME_SIZE


def function_name(function: TermFunction) -> str:
    """Without its address, which differs from run to run."""
    return getattr(function, "__name__", type(function).__name__)


def _shown(value: object) -> str:
    return function_name(value) if callable(value) else repr(value)
