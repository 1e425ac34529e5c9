"""The cortex scores of the shipped models, of one with learned gain control, and of baselines."""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np

import natimg
from natimg import analysis
from natimg._models.loading import PRETRAINED
from natimg._report.cortex import populations_of
from natimg.analysis._cortex.differences import BANK, BASELINE_LABELS, TWIN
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
DEPTHS = {"denoiser": 2, "deep-denoiser": 6, "learned gain": 4}
LEARNED_GAIN, WITH_BASELINES = "learned gain", "three-layer"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", type=Path, help="to fit the model with learned gain control to")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--models", nargs="+", default=[*PRETRAINED, LEARNED_GAIN])
arguments = parser.parse_args()
arguments.out.mkdir(parents=True, exist_ok=True)


def model_named(name):
    if name != LEARNED_GAIN:
        return natimg.pretrained(name)
    deep = arguments.out / "learned-gain.npz"
    if not deep.exists():
        options = ["--mirror", "--model", "deep", "--set", "gain_control=learned", "--resume"]
        subprocess.run([*NATIMG, "fit", arguments.images, *options, "--out", deep], check=True)
    return natimg.load(deep)


def cell(own, text):
    return "small" if own.note == TOO_SMALL else text if own.histogram.any() else ""


def scores_of(found, differences=None):
    """A baseline's are marked with how the model's compare with them."""
    signs = {
        key: "≈ " if own.within_noise else "> " if own.value > 0 else "< "
        for key, own in (differences or {}).items()
    }
    properties = found.properties
    return [cell(properties[k], f"{signs.get(k, '')}{properties[k].score:.2f}") for k in SCORED]


def medians_of(found):
    properties = found.properties
    middles = [over_known(np.median, properties[key].values) for key in UNSCORED]
    texts = [cell(properties[key], f"{middle:.2f}") for key, middle in zip(UNSCORED, middles)]
    prefer = np.mean(properties["texture_index"].values[found.responds] > 0)
    return [f"{np.sum(~found.responds)} of {len(found.units)}", *texts, f"{prefer:.0%}"]


scores, medians, beside, medians_of_baselines = [], [], [], []
for name in arguments.models:
    model, start = model_named(name), time.perf_counter()
    layers = {
        number: analysis.compare_to_cortex(model, layer=number, baselines=name == WITH_BASELINES)
        for number in range(1, DEPTHS.get(name, 3) + 1)
    }
    print(f"{name}: {time.perf_counter() - start:.0f} s for all layers", flush=True)
    rows = {key.strip("layers"): each.found for key, each in populations_of(layers).items()}
    if name == "three-layer":
        rows['"pool"'] = analysis.compare_to_cortex(model, layer="pool", baselines=False)
    for layer, found in rows.items():
        start_of_row = [name if layer == "1" else "", layer]
        scores.append([*start_of_row, *scores_of(found)])
        if "+" not in layer:
            medians.append([*start_of_row, *medians_of(found)])
        if found.baselines:
            beside.append([layer, "model", *scores_of(found)])
        for key, baseline in found.baselines.items():
            beside.append(["", BASELINE_LABELS[key], *scores_of(baseline, found.differences[key])])
    if name == WITH_BASELINES:
        for number, found in layers.items():
            label = "three-layer's twin" if number == 1 else ""
            medians_of_baselines.append([label, str(number), *medians_of(found.baselines[TWIN])])
        medians_of_baselines.append(["Gabor bank", "both", *medians_of(layers[1].baselines[BANK])])

names = ["silent", *(f"`{key}`" for key in UNSCORED), "texture index above 0"]
text = "\n\n".join(
    [
        table(["layer", "units", *SCORED.values()], beside),
        table(["model", "layer", *SCORED.values()], scores),
        table(["model", "layer", *names], medians + medians_of_baselines),
    ]
)
(arguments.out / "tables.md").write_text(text + "\n", "utf-8")
print(text)
