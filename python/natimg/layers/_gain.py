"""Fixed gain control: whitening, and then a fixed norm."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

import natcore
from natimg._utils.limits import check_choice, check_count
from natimg._utils.types import Array
from natimg.layers._layer import Layer
from natimg.layers._whitening import Moments, Whitening, whitening_of

# Of the median. Weaker directions are differences between near copies, which spoil the fields.
DEGENERATE_VARIANCE = 0.002


def gain_of(layer: natcore.Layer) -> natcore.Gain:
    """The reverse of `natcore.Gain.to_layer`."""
    projection = layer.fixed["projection"]
    assert projection is not None
    return natcore.Gain(
        projection,
        layer.fixed["norm_factor"],
        radius=layer.settings["radius"],
        mean=layer.fixed["mean"],
        remove_dc=bool(layer.settings["remove_dc"]),
        taper_contrast=layer.settings["taper_contrast"],
    )


@dataclass(frozen=True, repr=False)
class GainControl(Layer):
    """Whitening by principal components, and then scaling of each sample to a fixed norm.

    It is fitted once, to the samples that reach it, and is not trained further.

    Parameters
    ----------
    n_components : int, optional
        Whitened dimensions to keep, the strongest first. By default it keeps all in which its
        input varies. The norm is that of all of them.
    remove_dc : bool, optional
        Whether to subtract each sample's own mean. By default a model's first layer does, which
        suits patches of images, and later ones do not: their mean says how strong the input was.
        Give False for vectors that are not images.
    normalize : bool
        False only whitens, so that weak inputs stay weak.
    term : None
        This layer cannot have a term.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.GainControl(160)
    GainControl(160)
    """

    kind = "gain"
    is_learned = False
    n_components: int | None = None
    _: KW_ONLY
    remove_dc: bool | None = None
    normalize: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.term is not None:
            raise ValueError("GainControl cannot have a term: give it to a layer above")
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_choice("remove_dc", self.remove_dc, (None, True, False))
        check_choice("normalize", self.normalize, (True, False))

    @property
    def removes_dc_of_samples(self) -> bool:
        """As a model's first layer."""
        return self.remove_dc is None or bool(self.remove_dc)

    def n_outputs(self, n_inputs: int) -> int:
        # A fixed norm would leave nothing of a single dimension but its sign.
        fewest = max(self.n_components or 1, 2 if self.normalize else 1) + bool(self.remove_dc)
        if n_inputs < fewest:
            raise ValueError(f"needs an input of shape ({fewest},) or larger")
        return self.n_components or n_inputs - bool(self.remove_dc)

    def describes(self, fitted: natcore.Layer) -> bool:
        """It may have kept fewer dimensions than were asked for."""
        has_norm = fitted.fixed["norm_factor"] is not None
        is_same = (self.normalize, bool(self.remove_dc)) == (has_norm, fitted.settings["remove_dc"])
        return is_same and fitted.n_outputs <= (self.n_components or fitted.n_outputs)

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        whitening = whitening_for(self, inputs)
        n_kept = min(self.n_components or whitening.rank, whitening.rank)
        return whitening.gain(n_kept, whitening.rank if self.normalize else 0).to_layer()


def whitening_for(gain: GainControl, inputs: Array) -> Whitening:
    remove_dc = bool(gain.remove_dc)
    return whitening_of(
        Moments.of(inputs, remove_dc=remove_dc),
        inputs.dtype,
        remove_dc=remove_dc,
        remove_mean=gain.normalize,
        floor=DEGENERATE_VARIANCE,
    )
