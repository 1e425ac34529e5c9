"""A module as an ONNX file for images of any size, checked by running it."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from natimg._data.geometry import Geometry
from natimg._export.torch_modules import ModelModule

_TOLERANCE = 1e-3  # of the largest value
_SIGMA = 0.1
_TRIALS = ((2, 7, 12), (1, 0, 0), (3, 21, 4))  # images; rows and columns beyond a patch's


class _Both(nn.Module):
    def __init__(self, module: ModelModule) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self.module(*inputs), self.module.energy(*inputs)


def onnx_bytes(module: ModelModule, sample: Geometry | int, takes_sigma: bool) -> bytes:
    """`sample` is the least image that the module takes, or the length of its vectors."""
    both, names = _Both(module).float().eval(), ["images", "sigma"][: 1 + takes_sigma]
    trials = [_inputs(sample, *trial)[: len(names)] for trial in _TRIALS]
    axis_names = ["batch", None, "frames", "height", "width"]
    if trials[0][0].ndim < len(axis_names):
        axis_names.remove("frames")
    free_axes = [
        {axis: name for axis, name in enumerate(axis_names[: tensor.ndim]) if name}
        for tensor in trials[0]
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists packages that we do not use
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            both,
            (trials[0],),
            input_names=names,
            output_names=["outputs", "energy"],
            dynamic_shapes=(free_axes,),
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of the user's machine
    content = model.SerializeToString()
    _check(content, both, names, trials)
    return content


def _inputs(sample: Geometry | int, n: int, more_rows: int, more_columns: int) -> list[Tensor]:
    if isinstance(sample, Geometry):
        frames = [sample.frames + n - 1] if sample.frames > 1 else []
        shape = [sample.channels, *frames, sample.rows + more_rows, sample.columns + more_columns]
    else:
        shape = [sample]
    values = np.random.default_rng(n).random((n, *shape), np.float32)
    return [torch.tensor(values), torch.full((n,), _SIGMA)]


def _check(content: bytes, both: _Both, names: list[str], trials: list[list[Tensor]]) -> None:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for inputs in trials:
        found = session.run(None, {name: each.numpy() for name, each in zip(names, inputs)})
        with torch.no_grad():
            expected = [each.numpy() for each in both(inputs)]
        for own, right in zip(found, expected):
            allowed = _TOLERANCE * max(np.abs(right).max(), 1)
            if own.shape != right.shape or not np.abs(own - right).max() <= allowed:
                raise FloatingPointError(
                    f"onnxruntime disagrees with the model for shape {tuple(inputs[0].shape)}"
                )
