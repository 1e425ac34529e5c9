"""natimg export"""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from natimg._cli.inputs import say
from natimg._cli.outputs import check_outputs
from natimg._data.geometry import RGB
from natimg._export.extras import require
from natimg._export.matlab import holds_other_variables, matlab_bytes
from natimg._models.deep_prior import DeepPrior
from natimg._models.denoising_prior import USUAL_LEVEL, DenoisingPrior
from natimg._models.energy_model import EnergyModel
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import inner_model
from natimg._utils.files import replacing


def export(arguments: Namespace) -> None:
    writers = {".onnx": _onnx, ".mat": _matlab, ".natcore": _network}
    writer = writers.get(arguments.out.suffix.lower())
    if writer is None:
        raise ValueError(f"{arguments.out} must end in .onnx, .mat, or .natcore for the C library")
    if arguments.layer is not None and writer is not _onnx:
        raise ValueError("--layer is for ONNX: the other files hold every layer")
    check_outputs(arguments)
    if writer is _matlab and holds_other_variables(arguments.out):
        raise ValueError(f"{arguments.out} holds other variables, which would be lost")
    model = load_or_pretrained(arguments.model)
    if arguments.color and not isinstance(model, DeepPrior):
        raise ValueError("--color chooses between a deep prior's forms, and this model has but one")
    content = writer(model, arguments)
    with replacing(arguments.out) as file:
        file.write(content)
    say(arguments, f"wrote {arguments.out}")


def _channels(arguments: Namespace) -> int:
    return RGB if arguments.color else 1


def _onnx(model: Any, arguments: Namespace) -> bytes:
    require("onnx")
    from natimg._export.onnx_file import onnx_bytes

    inner = inner_model(model)
    sample = inner.n_features_in_ if inner._geometry is None else inner._patch
    if isinstance(model, DeepPrior):
        sample = replace(sample, channels=model._form(_channels(arguments)).n_inputs)
    is_prior = not isinstance(inner, EnergyModel)
    return onnx_bytes(model.to_torch(arguments.layer), sample, takes_sigma=is_prior)


def _matlab(model: Any, _: Namespace) -> bytes:
    inner = inner_model(model)
    derived: dict[str, Any] = {}
    if isinstance(inner, EnergyModel):
        derived = {"filters": inner.filters_, "features": inner.features_}
        derived["taper_contrast"] = inner.preprocessing_.taper_contrast
    has_patch = inner._geometry is not None and not isinstance(inner, DeepPrior)
    return matlab_bytes(model._saved(), inner._patch if has_patch else None, derived)


def _network(model: Any, arguments: Namespace) -> bytes:
    if isinstance(model, DeepPrior):
        return model._form(_channels(arguments)).to_bytes()
    if isinstance(model, DenoisingPrior):
        return model._stack_at(USUAL_LEVEL).to_bytes()
    return inner_model(model).to_stack().to_bytes()
