"""Made the files in v4/, when 4 was the newest version of the format.

It refuses to replace them. They stand for files that users have, which nobody makes again.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import natcore
from natimg import EnergyModel
from natimg.layers import Conv, GainControl, Linear, Normalize, Pool, Rectify
from natimg.objectives import DenoisingScoreMatching

sys.path.insert(0, str(Path(__file__).parents[1]))

import stored_v4 as stored
from stored_a1db050 import c_samples
from stored_v4 import FOLDER

QUIET = {"n_steps": 200, "random_state": 0, "verbose": False}


def student(y):
    return -np.log1p(y**2)


def unfitted():
    layers = [GainControl(12), Linear(10, name="simple"), Pool(6, term="threshold", name="complex")]
    layers += [Normalize(), Linear(4, term=student, name="top")]
    yield "patches", EnergyModel(layers, DenoisingScoreMatching(), **QUIET)
    layers = [Conv(6, 4, stride=2, name="simple"), Pool(4, term="spline", name="complex")]
    layers += [Conv(3, 3), Rectify(term=student, name="top")]
    yield "conv", EnergyModel(layers, batch_size=16, **QUIET)


def main():
    FOLDER.mkdir()
    fitted = {name: model.fit(stored.windows(stored.SIDES[name])) for name, model in unfitted()}
    results = {}
    for name, model in fitted.items():
        model.save(FOLDER / f"{name}.npz")
        results |= {f"{name}/{key}": array for key, array in stored.results(name, model).items()}
    model = fitted["patches"]
    (FOLDER / "patches.pickle").write_bytes(pickle.dumps(model, protocol=4))
    model.export(FOLDER / "patches.natcore")
    stack = model.to_stack()
    results["patches/in C"] = natcore.log_density(stack, c_samples(stack.n_inputs))
    np.savez_compressed(FOLDER / "results.npz", **results)


if __name__ == "__main__":
    main()
