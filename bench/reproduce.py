"""Fit and report both of the three-layer paper's data sets, and print its table beside ours."""

import argparse
import json
from pathlib import Path

import numpy as np

from natimg._report.tables import HEADLINES, decimals
from processes import NATIMG, cost_of
from table import table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scenes", type=Path, help="the 13 scenes")
parser.add_argument("tiny", type=Path, help="32 x 32 images")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--seeds", type=int, nargs=2, default=[5, 3], help="for each set")
parser.add_argument("--precision", default="mixed")
arguments = parser.parse_args()
arguments.out.mkdir(parents=True, exist_ok=True)

summaries = {"scenes": [], "tiny": []}
for (name, found), n_seeds in zip(summaries.items(), arguments.seeds):
    for seed in range(n_seeds):
        data, folder = getattr(arguments, name), arguments.out / f"{name}-{seed}"
        model, options = (
            folder.with_suffix(".npz"),
            ["--seed", seed, "--precision", arguments.precision, *["--mirror"] * (name == "tiny")],
        )
        fit = cost_of(
            *NATIMG,
            "fit",
            data,
            "--preset",
            "paper",
            "--out",
            model,
            *options,
            "--resume",
            "--quiet",
        )
        report = cost_of(*NATIMG, "report", model, data, "--out", folder, "--quiet")
        size = (folder / "report.html").stat().st_size / 1e6
        print(f"{folder.name}: fit {fit}; report {report}, {size:.1f} MB of HTML", flush=True)
        found.append(json.loads((folder / "summary.json").read_text()))


def over_seeds(name, key):
    values = [summary[key] for summary in summaries[name]]
    if isinstance(values[0], bool):
        return f"{sum(values)} of {len(values)}"
    digits = decimals(max(np.abs(values)))
    return f"{np.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


rows = [
    [
        f"`{line.key}`",
        line.patches,
        over_seeds("scenes", line.key),
        line.tiny,
        over_seeds("tiny", line.key),
    ]
    for line in HEADLINES
    if line.key in summaries["scenes"][0]
]
text = table(["key", "paper: patches", "natimg", "paper: tiny", "natimg"], rows)
(arguments.out / "table.md").write_text(text + "\n", "utf-8")
print(text)
