"""Runs of the installed command, with the stored models. Each writes into an empty folder."""

import csv
import io
import json
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from importlib.metadata import entry_points

import numpy as np
from PIL import Image

from release import inputs, models
from release.records import STORED

(SCRIPT,) = entry_points(group="console_scripts", name="natimg")


def run(folder, line):
    """What the command prints. It runs in this process, which saves the time of the imports."""
    for path in STORED.glob("*.npz"):
        shutil.copy(path, folder)
    Image.fromarray(inputs.photo()).save(folder / "photo.png")
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        assert SCRIPT.load()(shlex.split(line)) == 0
    return printed.getvalue()


def info(folder):
    results = {}
    for name in ("three-layer-spline", "two-layer", "denoiser", "pixel-density"):
        lines = run(folder, f"info {name}.npz").splitlines()
        shown = {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}
        for key in ("natimg", "instruction set", "bfloat16 products", "OpenMP", "threads"):
            shown[key] = bool(shown[key])  # these depend on the build
        # Setting by setting, so that new ones may join them.
        shown["settings"] = dict.fromkeys(shown["settings"].split(", "), True)
        results[name] = shown
    return results


def transform(folder):
    np.save(folder / "vectors.npy", inputs.as_vectors(inputs.unseen_patches()))
    run(folder, "transform three-layer.npz photo.png --out top.npy --places places.npy")
    run(folder, "transform three-layer.npz photo.png --out y1.npy --layer y1 --stride 5")
    run(folder, "transform two-layer.npz photo.png --out log.npy --luminance log")
    run(folder, "transform two-layer-vectors.npz vectors.npy --out rows.npy")
    return {
        name: np.load(folder / f"{name}.npy") for name in ("top", "places", "y1", "log", "rows")
    }


def _restored(folder, line):
    levels = np.round(inputs.noisy_photo().clip(0, 1) * 65535).astype(np.uint16)
    Image.fromarray(levels).save(folder / "noisy.png")
    run(folder, f"{line} noisy.png --prior denoiser.npz --out restored.png")
    with Image.open(folder / "restored.png") as picture:
        return np.asarray(picture, np.int64)


def denoise(folder):
    return {
        "given sigma": _restored(folder, "denoise --sigma 5000"),
        "estimated sigma": _restored(folder, "denoise"),
    }


def inpaint(folder):
    Image.fromarray(inputs.holes()).save(folder / "mask.png")
    return _restored(folder, "inpaint --mask mask.png")


def report(folder):
    run(folder, "report two-layer.npz photo.png --out report")
    report = folder / "report"
    with (report / "units.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    files = (path.relative_to(report).as_posix() for path in report.rglob("*.*"))
    return {
        "summary": json.loads((report / "summary.json").read_text()),
        "files": dict.fromkeys(sorted(files), True),
        "columns": {name: number for number, name in enumerate(header)},
        "units": len(rows),
    }


def sample(folder):
    run(folder, "sample three-layer.npz --out samples.npy -n 200 --steps 60 --seed 1")
    samples = np.load(folder / "samples.npy")
    return {
        "form": [str(samples.dtype), samples.shape],
        "statistics": models.sample_statistics(models.load("three-layer"), samples),
    }


CALLS = {call.__name__: call for call in (info, transform, denoise, inpaint, report)}
