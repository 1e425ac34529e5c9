"""natimg info"""

from argparse import Namespace
from importlib.metadata import version
from typing import Any

import natcore


def info(arguments: Namespace) -> None:
    build = natcore.build_info()
    lines = {
        "natimg": version("natimg"),
        "instruction set": build.isa,
        "8-bit products": "yes" if build.int8 else "no",
        "OpenMP": "yes" if build.openmp else "no",
        "threads": str(build.threads),
    }
    if arguments.model:
        from natimg._models.loading import load_or_pretrained  # slow to import

        lines |= _about(load_or_pretrained(arguments.model))
    for name, value in lines.items():
        print(f"{name + ':':19} {value}")


def _about(model: Any) -> dict[str, str]:
    settings = [f"{name}={value}" for name, value in model.plain_params(deep=True).items()]
    lines = {
        "model": model.describe(),
        "luminance": model.luminance_,
        **({"shrunk to": f"{model.shrink_to_} pixels"} if model.shrink_to_ else {}),
        "settings": ", ".join(settings),
    }
    # Later records replace earlier ones, so each stage is shown as it ended.
    for record in model.history_:
        held_out = [
            f"{name.replace('_', ' ')} {value:.4g}"
            for name, value in record.items()
            if name.startswith("held_out")
        ]
        lines[record["stage"]] = ", ".join([f"{record['step']:,} steps", *held_out])
    if model.history_ and "joint_error" in model.history_[-1]:
        lines["joint_error"] = f"{model.history_[-1]['joint_error']:.4g}"
    return lines
