"""The cortex scores of the shipped models, one with learned gain control, and random filters."""

import argparse
import subprocess
import time
from copy import deepcopy
from pathlib import Path

import numpy as np

import natimg
from natimg import analysis
from natimg._models.loading import PRETRAINED
from natimg._report.cortex import populations_of
from natimg.analysis._cortex.scores import TOO_SMALL
from natimg.analysis._numbers import over_known
from processes import NATIMG
from table import table

SCORED = {
    "circular_variance": "circular variance",
    "f1_f0": "F1/F0",
    "orientation_bandwidth": "bandwidth",
    "orthogonal_ratio": "orthogonal",
    "preferred_orientation": "orientation",
    "frequency_selectivity": "frequency",
    "field_width": "nx",
    "field_length": "ny",
    "suppression_index": "suppression",
    "surround_ratio": "surround",
    "local_orientations": "local orientations",
}
UNSCORED = ("half_contrast", "cross_suppression", "texture_index", "angle_index", "curvature_index")
DEPTHS = {"denoiser": 2, "deep-denoiser": 6, "learned gain": 4, "random filters": 2}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", type=Path, help="to fit the model with learned gain control to")
parser.add_argument("--out", type=Path, required=True)
arguments = parser.parse_args()
arguments.out.mkdir(parents=True, exist_ok=True)

deep = arguments.out / "learned-gain.npz"
if not deep.exists():
    options = ["--mirror", "--model", "deep", "--set", "gain_control=learned", "--resume"]
    subprocess.run([*NATIMG, "fit", arguments.images, *options, "--out", deep], check=True)
models = {name: natimg.pretrained(name) for name in PRETRAINED}
models["learned gain"] = natimg.load(deep)
random = models["random filters"] = deepcopy(models["three-layer"])
draws = np.random.default_rng(0).standard_normal(random.weights1_.shape, np.float32)
random.weights1_ = draws * random.weights1_.std(axis=1, keepdims=True)


def cell(own, text):
    return "small" if own.note == TOO_SMALL else text if own.histogram.any() else ""


scores, medians, widths = [], [], []
for name, model in models.items():
    start = time.perf_counter()
    numbers = range(1, DEPTHS.get(name, 3) + 1)
    layers = {number: analysis.compare_to_cortex(model, layer=number) for number in numbers}
    print(f"{name}: {time.perf_counter() - start:.0f} s for all layers", flush=True)
    rows = {key.strip("layers"): each.found for key, each in populations_of(layers).items()}
    if name == "three-layer":
        rows['"pool"'] = analysis.compare_to_cortex(model, layer="pool")
    for layer, found in rows.items():
        properties, n_silent = found.properties, np.sum(~found.responds)
        start_of_row = [name if layer == "1" else "", layer]
        own_scores = [cell(properties[key], f"{properties[key].score:.2f}") for key in SCORED]
        scores.append([*start_of_row, *own_scores])
        widths += [np.ptp(properties[key].interval) for key in found.scores]
        if "+" not in layer:
            middles = [over_known(np.median, properties[key].values) for key in UNSCORED]
            texts = [cell(properties[key], f"{m:.2f}") for key, m in zip(UNSCORED, middles)]
            prefer = np.mean(properties["texture_index"].values[found.responds] > 0)
            medians.append(
                [*start_of_row, f"{n_silent} of {len(found.units)}", *texts, f"{prefer:.0%}"]
            )

names = [f"`{key}`" for key in UNSCORED]
text = "\n\n".join(
    [
        table(["model", "layer", *SCORED.values()], scores),
        f"Intervals are {np.median(widths):.2f} wide at the median, and at most {max(widths):.2f}.",
        table(["model", "layer", "silent", *names, "texture index above 0"], medians),
    ]
)
(arguments.out / "tables.md").write_text(text + "\n", "utf-8")
print(text)
