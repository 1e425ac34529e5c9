"""Packages that only some users need, which are imported on first use."""

import sys
from importlib.util import find_spec

_NEEDS = {"torch": ("torch",), "onnx": ("torch", "onnx", "onnxruntime", "onnxscript")}


def require(extra: str) -> None:
    if missing := [name for name in _NEEDS[extra] if find_spec(name) is None]:
        raise ModuleNotFoundError(
            f'this needs {", ".join(missing)}: in a clone of natimg, run pip install ".[{extra}]"'
        )


def is_torch_module(target: object) -> bool:
    """Or an exported program. PyTorch is not imported here: whoever has either has done so."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(target, torch.nn.Module | torch.export.ExportedProgram)
