"""natimg info"""

from argparse import Namespace
from importlib.metadata import version

import natcore


def info(arguments: Namespace) -> None:
    build = natcore.build_info()
    lines = {
        "natimg": version("natimg"),
        "instruction set": build.isa,
        "bfloat16 products": "yes" if build.bfloat16 else "no",
        "OpenMP": "yes" if build.openmp else "no",
        "threads": str(build.threads),
    }
    if arguments.model:
        from natimg._cli.inputs import open_model

        model = open_model(arguments.model)
        settings = ", ".join(
            f"{name}={value}" for name, value in model._settings(deep=True).items()
        )
        lines |= {"model": model._outline(), "luminance": model.luminance_, "settings": settings}
        for record in model.history_:
            figures = (f"{k.replace('_', ' ')} {v:.4g}" for k, v in record.items() if "_" in k)
            lines[record["stage"]] = f"{record['step']:,} steps, {', '.join(figures)}"
    for name, value in lines.items():
        print(f"{name + ':':19} {value}")
