"""What each version of the saved format holds. A released table never changes."""

from typing import Any, NamedTuple


class Saved(NamedTuple):
    """A model as its file has it. So is a setting that is a model, a layer or an objective."""

    kind: str
    settings: dict[str, Any]
    fitted: dict[str, Any]


class Fields(NamedTuple):
    arrays: tuple[str, ...] = ()
    optional_arrays: tuple[str, ...] = ()  # null in the header where a model lacks them
    values: tuple[str, ...] = ()  # in the header
    models: tuple[str, ...] = ()
    stacks: tuple[str, ...] = ()
    optional_stacks: tuple[str, ...] = ()  # likewise null


COMMON_VALUES = ("n_features_in_", "patch_shape_", "luminance_", "history_")
FEATURE_NAMES = "feature_names_in_"  # only if the model was fitted to named columns

VERSION_1 = {
    "three-layer": Fields(
        arrays=(
            *("whitening_", "variances_", "weights1_", "weights2_", "bias2_"),
            *("whitening2_", "variances2_", "mean2_", "weights3_", "bias3_"),
        ),
        optional_arrays=("mean_", "slopes2_", "slopes3_"),
        values=(
            *("n_components_", "constant2_", "constant3_", "joint_offset_"),
            *("knot_spacing2_", "knot_spacing3_"),
        ),
    ),
    "two-layer": Fields(
        arrays=("whitening_", "variances_", "weights1_", "weights2_", "coefficients_"),
        optional_arrays=("mean_",),
        values=("n_components_", "constant_", "knot_spacing_"),
    ),
    "denoising-prior": Fields(
        arrays=("levels_", "filters_", "pooling_", "slopes_"),
        values=("knot_spacing_",),
    ),
    "pixel-density": Fields(
        arrays=("tail_",),
        optional_arrays=("mean_mixture_", "norm_mixture_", "rest_mixture_"),
        values=("log_z_", "log_z_error_", "effective_chains_"),
        models=("model_",),
    ),
}

VERSION_2 = {
    **VERSION_1,
    "deep": Fields(
        arrays=("whitening_", "variances_"),
        optional_arrays=("mean_",),
        values=("n_components_",),
        stacks=("stack_",),
    ),
}

VERSION_3 = {
    **VERSION_2,
    "deep-prior": Fields(stacks=("stack_",), optional_stacks=("color_stack_",)),
}

CONVOLUTIONAL = "convolutional"  # the kind of an EnergyModel that starts with Conv
STAGEWISE = "stagewise"  # and of one that starts with Whiten
_IN_STAGES = Fields(values=("contrast_", "mean_level_"), stacks=("stack_",))
_SCALING = ("contrast_", "noise_deviation_")
VERSION_4 = {
    **VERSION_3,
    **dict.fromkeys(("energy", "ica", "isa", "tica"), VERSION_3["deep"]),
    CONVOLUTIONAL: Fields(values=_SCALING, stacks=("stack_",)),
    STAGEWISE: _IN_STAGES,
    "hierarchy": _IN_STAGES,
    "deep-prior": VERSION_3["deep-prior"]._replace(values=_SCALING),
    "denoising-prior": VERSION_3["denoising-prior"]._replace(values=("knot_spacing_", *_SCALING)),
}

# From version 3 there are also these values, for a model that needs them. Without them, its samples
# are vectors or one gray frame, from images at their own size.
FRAMES, CHANNELS, SHRINK_TO = "frames", "channels", "shrink_to_"

# Settings that a file may lack, by kind, with the values with which its model was then fitted.
LATER_SETTINGS = {"three-layer": {"tidy_pools": False}}

VERSIONS = {1: VERSION_1, 2: VERSION_2, 3: VERSION_3, 4: VERSION_4}
NEWEST = VERSIONS[max(VERSIONS)]


def stored_names(kind: str) -> set[str]:
    """The fitted attributes that the newest version holds."""
    own = (name for names in NEWEST[kind] for name in names)
    return {*COMMON_VALUES, FEATURE_NAMES, SHRINK_TO, *own}
