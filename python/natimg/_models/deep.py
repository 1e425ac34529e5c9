"""A model of any depth."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from natimg._models.estimator import RandomState
from natimg._models.preset import Preset, check_layer_sizes
from natimg._utils.limits import (
    MAX_DEPTH,
    MAX_DRAWS,
    MAX_UNITS,
    check_choice,
    check_count,
    check_noise_ratio,
    check_positive,
)
from natimg.layers._gain import GainControl
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear
from natimg.layers._normalize import Normalize
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify
from natimg.objectives import (
    NCE,
    ConditionalNCE,
    DenoisingScoreMatching,
    Objective,
)


@dataclass(eq=False, repr=False)
class DeepModel(Preset):
    """Filters, pools of their squares, and any number of further layers, trained together.

    Each layer past the second is gain control, filters and a rectifier. Every layer from the
    second up adds a term to the log density. The defaults are for 32 x 32 patches.

    Parameters
    ----------
    layers : sequence of int
        The units in each layer, from the first. There must be at least two layers.
    n_components : int or None
        Whitened dimensions to keep. None keeps all.
    joint : bool
        After fitting the layers in turn, train all of them together.
    estimator : {"nce", "cnce", "dsm"}
        Noise-contrastive estimation against the paper's noise; conditional NCE, against noisy
        copies of the data; or denoising score matching.
    gain_control : {"fixed", "learned"}
        "fixed" whitens each layer's input and fixes its norm, so contrast has no effect unless a
        patch is nearly blank. "learned" divides each filter by a learned pool of the others and a
        semi-saturation constant. Responses then grow with contrast and saturate.
    remove_dc : bool
        Remove each sample's own mean. Otherwise the mean of the data is removed.
    noise_ratio : float
        Noise samples for each data sample, in "nce" and "cnce".
    sigma : float, optional
        The noise that "cnce" and "dsm" add to each whitened component: by default 0.5 and 0.2.
    n_steps : int
        Adam steps for all layers together, and again for learned nonlinearities. Before that,
        layers 1-2 take half as many, and each further layer a sixth.
    learn_nonlinearity : {None, "fixed", "together"}
        Go on to `refit_nonlinearity`, with the features fixed or learned together with it.
    batch_size, learning_rate, precision, memory_mb, random_state, verbose, warm_start, frozen
        As in `EnergyModel`.

    Attributes
    ----------
    stack_ : natcore.Stack
        The layers and their terms, on preprocessed samples. Edits to the arrays take effect.
    weights_ : list of arrays, one for each layer, with a row for each unit
    filters_, features_ : (filters, features), layer 1's filters and best stimuli
    history_ : list of dict, with the losses of each stage, and at the end `joint_error`

    References
    ----------
    C. Ceylan and M. U. Gutmann (2018), Conditional noise-contrastive estimation of unnormalised
    models.

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 20_000, 8, rng=0)
    >>> deep = natimg.DeepModel((30, 12, 8, 6), 40, n_steps=200, random_state=0).fit(small)
    >>> deep.transform(small[:5], layer=4).shape
    (5, 6)
    """

    kind = "deep"

    layers: Sequence[int] = (300, 100, 50, 30)
    n_components: int | None = 600
    _: KW_ONLY
    joint: bool = True
    estimator: Literal["nce", "cnce", "dsm"] = "nce"
    gain_control: Literal["fixed", "learned"] = "fixed"
    remove_dc: bool = True
    noise_ratio: float = 2.0
    sigma: float | None = None
    n_steps: int = 12_000
    learn_nonlinearity: Literal["fixed", "together"] | None = None
    batch_size: int = 512
    learning_rate: float = 1.0
    precision: Literal["mixed", "float32", "float64"] = "mixed"
    memory_mb: float = 1500
    random_state: RandomState = None
    verbose: bool = True
    warm_start: bool = False
    frozen: Sequence[str | int] = ()

    def _check_own_settings(self) -> None:
        check_layer_sizes(self.layers, 2, MAX_DEPTH)
        # Gain control would leave nothing of a single unit but its sign.
        for number, size in enumerate(self.layers[1:-1], start=2):
            check_count(f"the size of layer {number} in layers", size, MAX_UNITS, low=2)
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_choice("joint", self.joint, (True, False))
        check_choice("estimator", self.estimator, ("nce", "cnce", "dsm"))
        check_choice("gain_control", self.gain_control, ("fixed", "learned"))
        check_choice("remove_dc", self.remove_dc, (True, False))
        check_noise_ratio("noise_ratio", self.noise_ratio, self.batch_size)
        if self.sigma is not None:
            check_positive("sigma", self.sigma)
        if self.estimator == "cnce" and self.noise_ratio > MAX_DRAWS:
            raise ValueError(
                f"with cnce, noise_ratio is at most {MAX_DRAWS}, got {self.noise_ratio}"
            )

    def _given_layers(self) -> list[Layer]:
        is_fixed, term = self.gain_control == "fixed", "scaled threshold"

        def filters(number: int, name: str) -> list[Layer]:
            size = int(self.layers[number - 1])
            if is_fixed:
                return [Linear(size, name=name)]
            return [Linear(size, name=f"linear{number}"), Normalize(name=name)]

        layers = [
            GainControl(self.n_components, remove_dc=self.remove_dc, normalize=is_fixed, name="x"),
            *filters(1, "y1"),
            Pool(int(self.layers[1]), term=term, name="y2"),
        ]
        for number in range(3, len(self.layers) + 1):
            layers += [
                GainControl(normalize=is_fixed, name=f"z{number - 1}"),
                *filters(number, f"drive{number}"),
                Rectify(term=term, name=f"y{number}"),
            ]
        return layers

    def _given_objective(self) -> Objective:
        if self.estimator == "nce":
            return NCE(self.noise_ratio)
        if self.estimator == "cnce":
            n_draws = max(1, round(self.noise_ratio))
            return ConditionalNCE(self.sigma or ConditionalNCE.sigma, n_draws)
        return DenoisingScoreMatching(self.sigma or DenoisingScoreMatching.sigma)
