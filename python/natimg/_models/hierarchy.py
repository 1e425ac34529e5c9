"""A hierarchy of convolutional stages, each of which is an energy model of the one below."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from natimg._data.rows import Rows
from natimg._models.estimator import RandomState
from natimg._models.preset import Preset, check_layer_sizes
from natimg._models.recipes.stagewise import N_WINDOWS
from natimg._utils.limits import MAX_UNITS, check_choice, check_count
from natimg.layers import Blur, Compress, Linear, Polarities, SoftGainControl, Whiten
from natimg.layers._layer import Layer
from natimg.objectives import ConditionalNCE, Objective, ScoreMatching

_MOST_STAGES = 7  # each is up to nine of the kernels' 64 layers
_FIRST_SIDE, _UPPER_SIDE = 7, 3
_WHITENING_STRENGTH = 0.25
_EDGE_WEIGHT = 0.5  # above the first stage
_SEMISATURATION = 5.0
_N_HALVINGS = 3
_HALVING, _NOT_HALVING = (4, 2), (3, 1)  # the size and stride of a blur
_GAIN = 4.0
_FEWEST_WINDOWS = 1000  # or the components could outnumber them
_MOST_COMPONENTS = 128
_OBJECTIVES = {"score-matching": ScoreMatching, "cnce": ConditionalNCE}


@dataclass(eq=False, repr=False)
class HierarchicalModel(Preset):
    """A hierarchy that is learned from images alone. Fit it to crops of about 64 x 64 pixels.

    Each stage whitens the windows of the maps below, controls their gain softly, and filters them.
    It then squares each polarity of the outputs, blurs that, and takes the logarithm. The first
    three stages keep every second place. The filters are those of an energy model of the stage's
    windows, in which their outputs are sparse. The stages are fitted in turn, and the result takes
    images of any size. They may be gray or in color. It sees their brightness, so give them in the
    units of the crops.

    Parameters
    ----------
    layers : sequence of int
        The filters in each of 1 to 7 stages. A stage has two maps for each. The first has as many
        principal components as filters, and the others half as many, up to 128.
    estimator : {"score-matching", "cnce"}
        Score matching, or conditional noise-contrastive estimation.
    n_steps : int
        Adam steps for each stage, after half as many that start it.
    n_windows : int
        How many windows each stage learns from. They are spread over the crops, 24 to a crop if
        there are crops enough.
    warm_start : bool
        If the model is fitted, `fit` keeps its stages, and fits those that were added to `layers`.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose
        As in `EnergyModel`.

    Attributes
    ----------
    n_layers_ : int
        The number of stages. ``layer=k`` chooses the maps of stage k, which are named "yk". Within
        it, "whitek" is the components, "zk" those after gain control, "drivek" the signed outputs
        of the filters, "energyk" their polarities, and "pooledk" those after the blur.
    filters_ : (filters, 7, 7) array, with any channels last
        Those of the first stage.
    stack_ : natcore.Stack

    Examples
    --------
    >>> crops = natimg.PatchStream([photo], 300, 32, rng=0)
    >>> own = natimg.HierarchicalModel((16, 32), n_steps=100, n_windows=5000, random_state=0)
    >>> own.fit(crops).feature_maps(clean, layer=2).shape
    (64, 16, 16)
    """

    kind = "hierarchy"
    joint, learn_nonlinearity, frozen = True, None, ()

    layers: Sequence[int] = (48, 192, 256, 256)
    _: KW_ONLY
    estimator: Literal["score-matching", "cnce"] = "score-matching"
    n_steps: int = 1000
    n_windows: int = N_WINDOWS
    warm_start: bool = False
    batch_size: int = 512
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True

    def _check_own_settings(self) -> None:
        check_layer_sizes(self.layers, 1, _MOST_STAGES, smallest=2, largest=MAX_UNITS // 2)
        check_choice("estimator", self.estimator, _OBJECTIVES)
        check_count("n_windows", self.n_windows, low=_FEWEST_WINDOWS)

    def _given_layers(self) -> list[Layer]:
        layers: list[Layer] = []
        for k, n_filters in enumerate(map(int, self.layers), start=1):
            layers += [
                self._whitening(k, n_filters),
                SoftGainControl(_SEMISATURATION, name=f"z{k}"),
                Linear(n_filters, term="log cosh", name=f"drive{k}"),
                Polarities(name=f"energy{k}"),
                Blur(*(_HALVING if k <= _N_HALVINGS else _NOT_HALVING), name=f"pooled{k}"),
                Compress(_GAIN, name=f"y{k}"),
            ]
        return layers

    def _whitening(self, k: int, n_filters: int) -> Whiten:
        if k == 1:
            return Whiten(n_filters, _FIRST_SIDE, strength=_WHITENING_STRENGTH, name="white1")
        has_many_inputs = 2 * self.layers[k - 2] > _MOST_COMPONENTS
        return Whiten(
            min(-(-n_filters // 2), _MOST_COMPONENTS),
            _UPPER_SIDE,
            strength=_WHITENING_STRENGTH,
            edge_weight=_EDGE_WEIGHT,
            bottleneck=_MOST_COMPONENTS if has_many_inputs else None,
            name=f"white{k}",
        )

    def _given_objective(self) -> Objective:
        return _OBJECTIVES[self.estimator]()

    @property
    def _n_windows(self) -> int:
        return self.n_windows

    def _check_composition(self, rows: Rows) -> None:
        crop, n_stages = rows.geometry, len(self.layers)
        least = max(_FIRST_SIDE, (_UPPER_SIDE - 1) * 2 ** min(n_stages - 1, _N_HALVINGS) + 1)
        if crop is None or crop.frames > 1 or min(crop.sides) < least:
            raise ValueError(
                f"{n_stages} stages need single images of at least {least} x {least} pixels, and "
                f"better three times that; got shape {rows.sample_shape}"
            )

    def _is_in_responses(self, name: str) -> bool:
        return name.startswith("y")

    def describe(self) -> str:
        """One line on the fitted model, for people to read."""
        tops = [layer for layer in self.stack_.layers if self._is_in_responses(layer.name)]
        maps = "-".join(str(top.n_outputs) for top in tops)
        return f"HierarchicalModel with stages of {maps} maps, fitted to {self.geometry_}"
