"""Packages that only some users need, which are imported on first use."""

from importlib.util import find_spec

_NEEDS = {"torch": ("torch",), "onnx": ("torch", "onnx", "onnxruntime", "onnxscript")}


def require(extra: str) -> None:
    if missing := [name for name in _NEEDS[extra] if find_spec(name) is None]:
        raise ModuleNotFoundError(
            f'this needs {", ".join(missing)}: in a clone of natimg, run pip install ".[{extra}]"'
        )
