"""python -m noise_estimator FOLDER... --out FILE.npz, with bench/ on the path."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from noise_estimator.examples import examples
from noise_estimator.simulation import example, sparse_example
from noise_estimator.training import trained_weights

EXAMPLES_A_SEED = 5000
SPARSE_SEEDS = 2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="+", type=Path, help="of clean JPEG photographs")
parser.add_argument("--out", required=True)
parser.add_argument("--seeds", type=int, default=16, help="each gives 5,000 examples")
parser.add_argument("--epochs", type=int, default=60)
arguments = parser.parse_args()
paths = [path for folder in arguments.folders for path in sorted(folder.glob("*.jpg"))]
photographs = [Image.open(path).convert("RGB") for path in paths]
simulations = [sparse_example] * SPARSE_SEEDS + [example] * arguments.seeds
seeds = [*range(100, 100 + SPARSE_SEEDS), *range(arguments.seeds)]
parts = [examples(each, photographs, EXAMPLES_A_SEED, n) for each, n in zip(simulations, seeds)]
inputs, targets = (np.concatenate(arrays) for arrays in zip(*parts))
np.savez(arguments.out, **trained_weights(inputs, targets, arguments.epochs))
