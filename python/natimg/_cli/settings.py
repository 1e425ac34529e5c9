"""From the arguments of `natimg fit` to an unfitted model whose settings have been checked."""

import json
from argparse import Namespace
from typing import Any

from natimg._cli.parser import MODEL_FLAGS
from natimg._cli.presets import PRESETS, is_gray_and_still, preset_of
from natimg._utils.limits import MAX_FEATURES, check_count, check_positive

CACHE_SHARE = 0.15  # of --memory, for images; the rest is for samples
_FOR_VECTORS: dict[str, dict[str, Any]] = {
    "two-layer": {"n_components": None, "remove_dc": False, "gain_control": False},
    "deep": {"n_components": None, "remove_dc": False},
}
_LIKE_TWO_LAYERS = ("two-layer", "ica", "isa", "tica")
_FOR_VECTORS |= dict.fromkeys(_LIKE_TWO_LAYERS, _FOR_VECTORS["two-layer"])


def configured_model(arguments: Namespace) -> Any:
    """--set overrides the other flags, and those override the preset."""
    check_count("--seed", arguments.seed, 2**63, low=0)
    check_positive("--memory", arguments.memory)
    _check_kind_of_samples(arguments)
    model = preset_of(arguments).estimator(
        memory_mb=arguments.memory * (1 - CACHE_SHARE),
        random_state=arguments.seed,
        verbose=not arguments.quiet,
    )
    settings = _from_preset(arguments) | _from_flags(arguments) | _from_assignments(arguments.set)
    if unknown := sorted(set(settings) - set(model.get_params())):
        known = ", ".join(model.get_params())
        raise ValueError(f"the {arguments.model} model has no {unknown[0]}; it has {known}")
    if isinstance(settings.get("layers"), str):
        settings["layers"] = _sizes(settings["layers"])
    model.set_params(**settings)
    model.check_params()
    return model


def _check_kind_of_samples(arguments: Namespace) -> None:
    if arguments.frames is not None:
        check_count("--frames", arguments.frames, MAX_FEATURES)
    if is_gray_and_still(arguments):
        return
    if arguments.vectors:
        raise ValueError("--vectors have no channels or frames: leave out --color and --frames")
    if arguments.model in ("deep-denoiser", "hierarchy") and arguments.frames not in (None, 1):
        kind = "hierarchy" if arguments.model == "hierarchy" else "prior"
        raise ValueError(f"the {kind} is fitted to single images: leave out --frames")
    if arguments.model == "denoiser":
        raise ValueError(
            "the denoiser is fitted to single gray images, and then restores color and stacks "
            "too: leave out --color and --frames"
        )


def _from_preset(arguments: Namespace) -> dict[str, Any]:
    settings = dict(preset_of(arguments).parameters)
    if (
        arguments.model in _LIKE_TWO_LAYERS
        and arguments.patch_size
        and is_gray_and_still(arguments)
    ):
        settings["n_components"] = None
    if arguments.vectors:
        if arguments.model not in _FOR_VECTORS:
            raise ValueError(f"--vectors needs one of these for --model: {', '.join(_FOR_VECTORS)}")
        settings |= _FOR_VECTORS[arguments.model]
    return settings


def _from_flags(arguments: Namespace) -> dict[str, Any]:
    settings = {}
    for flag, name in MODEL_FLAGS.items():
        value = getattr(arguments, name)
        if value is None:
            continue
        takers = _models_with(name)
        if arguments.model not in takers:
            own_flags = [
                own for own, key in MODEL_FLAGS.items() if arguments.model in _models_with(key)
            ]
            raise ValueError(
                f"{flag} needs --model {' or '.join(takers)}; "
                f"the {arguments.model} model takes {', '.join(own_flags)}"
            )
        settings[name] = value
    return settings


def _models_with(parameter: str) -> list[str]:
    classes = {model: preset.estimator for (model, _), preset in PRESETS.items()}
    return [model for model, kind in classes.items() if parameter in kind().get_params()]


def _from_assignments(assignments: list[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        settings[name] = _value(text)
    return settings


def _value(text: str) -> Any:
    """A number, a list, true, false or none; or else the text itself."""
    if text.lower() == "none":
        return None
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


def _sizes(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(size) for size in text.split(","))
    except ValueError:
        raise ValueError(
            f"layers must be whole numbers with commas between, such as 300,100,50, got {text!r}"
        ) from None
