"""How well models predict recorded V1 and V4 neurons, for docs/explanation/results-neurons.md."""

import argparse
from pathlib import Path

import numpy as np

import natimg
from natimg import neural
from recordings import DEVELOPMENT_DAYS, TEST_DAY, V4_SIZE, v1, v4
from resnet import ResNet18
from table import table


def results(images, responses, size=None, **options):
    """By the names of a table's rows."""
    ours = {name: natimg.pretrained(name) for name in ("hierarchy", "three-layer")}
    found = neural.compare(ours, images, responses, size=size, **options).results
    peer, layers = {"ResNet-18": ResNet18(2)}, {"ResNet-18": ["layer2"]}
    found += neural.compare(
        peer, images, responses, layers=layers, baselines=False, **options
    ).results
    return {f"{each.model} {each.layer}".strip(): each for each in found if each.layer != "best"}


def halves(n_images):
    return [tuple(np.split(np.arange(n_images), [n_images // 2]))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with neurons/v1 and neurons/v4")
    data = parser.parse_args().data
    by_day = []
    for day in (*DEVELOPMENT_DAYS, TEST_DAY):
        images, responses = v4(data, day)
        by_day.append(results(images, responses, V4_SIZE, folds=halves(len(images))))
    in_v1 = results(*v1(data), grid=5, stride=1)
    rows = []
    for name, own in in_v1.items():
        *development, test = (day[name].score for day in by_day)
        mean = np.mean([score.value for score in development])
        rows.append([name, f"{mean:.3f}", str(test), str(own.score)])
    print(table(["features", "V4, development days", "V4, test day", "V1"], rows))
