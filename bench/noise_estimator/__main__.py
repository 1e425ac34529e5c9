"""python -m noise_estimator FOLDER... --out FILE.npz, with bench/ on the path."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from noise_estimator.examples import examples
from noise_estimator.training import trained_weights

EXAMPLES_A_SEED = 5000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="+", type=Path, help="of clean JPEG photographs")
parser.add_argument("--out", required=True)
parser.add_argument("--seeds", type=int, default=16, help="each gives 5,000 examples")
parser.add_argument("--epochs", type=int, default=80)
arguments = parser.parse_args()
paths = [path for folder in arguments.folders for path in sorted(folder.glob("*.jpg"))]
photographs = [Image.open(path).convert("RGB") for path in paths]
parts = [examples(photographs, EXAMPLES_A_SEED, seed) for seed in range(arguments.seeds)]
inputs, targets = (np.concatenate(arrays) for arrays in zip(*parts))
np.savez(arguments.out, **trained_weights(inputs, targets, arguments.epochs))
