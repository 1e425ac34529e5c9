"""natimg export"""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from natimg._cli.inputs import say
from natimg._cli.outputs import check_outputs
from natimg._data.geometry import RGB
from natimg._export.extras import require
from natimg._export.matlab import holds_other_variables, matlab_bytes
from natimg._models.energy_model import is_convolutional
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import inner_model
from natimg._utils.files import replacing


def export(arguments: Namespace) -> None:
    suffix = arguments.out.suffix.lower()
    if suffix not in (".onnx", ".mat", ".natcore"):
        raise ValueError(f"{arguments.out} must end in .onnx, .mat, or .natcore for the C library")
    if arguments.layer is not None and suffix != ".onnx":
        raise ValueError("--layer is for ONNX: the other files hold every layer")
    check_outputs(arguments)
    if suffix == ".mat" and holds_other_variables(arguments.out):
        raise ValueError(f"{arguments.out} holds other variables, which would be lost")
    model = load_or_pretrained(arguments.model)
    if arguments.color and not (is_convolutional(model) and RGB in model.channels_):
        raise ValueError("--color chooses a deep prior's color form, and this model has none")
    channels = RGB if arguments.color else None
    if suffix == ".natcore":
        inner_model(model).export(arguments.out, channels=channels)
    else:
        content = _matlab(model) if suffix == ".mat" else _onnx(model, arguments.layer, channels)
        with replacing(arguments.out) as file:
            file.write(content)
    say(arguments, f"wrote {arguments.out}")


def _onnx(model: Any, layer: int | str | None, channels: int | None) -> bytes:
    require("onnx")
    from natimg._export.onnx_file import onnx_bytes

    inner = inner_model(model)
    sample = replace(inner.geometry_, channels=channels) if channels else inner.geometry_
    takes_sigma = is_convolutional(inner) and bool(inner.noise_deviation_)
    return onnx_bytes(model.to_torch(layer), sample or inner.n_features_in_, takes_sigma)


def _matlab(model: Any) -> bytes:
    inner, derived = inner_model(model), {}
    if not is_convolutional(inner):
        derived["taper_contrast"] = inner.preprocessing_.taper_contrast
        if hasattr(inner, "filters_"):
            derived |= {"filters": inner.filters_, "features": inner.features_}
    return matlab_bytes(model.saved_form(), inner.geometry_, derived)
