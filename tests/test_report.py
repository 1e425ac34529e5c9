import csv
import json
import re
from copy import deepcopy

import matplotlib.pyplot as plt
import pytest

import natimg
from natimg import analysis, plot

KEYS = """variance_kept layer2_active pooling_zero max_correlation max_correlation_random
layer3_active homogeneous inhomogeneous inhibition_drop inhibition_angle_mode
thresholds_negative gini_layer3"""


def test_report_with_dead_units_and_a_hostile_name(model, unseen, tmp_path):
    damaged = deepcopy(model)
    damaged.weights1_[0] = damaged.weights2_[1] = damaged.weights3_[2] = 0
    summary = natimg.write_report(
        damaged, unseen, tmp_path, title="<script>x</script>", source="a&b {{7*7}}"
    )
    assert (
        json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail) == summary
    )
    assert all(summary[key] is not None for key in KEYS.split())
    assert summary["layer2_alive"] == pytest.approx(11 / 12)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page and "a&amp;b {{7*7}}" in page
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    names = set(re.findall(r'<figure id="([^"]*)', page))
    assert {"pools-1", "layer3-1", "homogeneity", "sparsity", "samples"} <= names
    assert {p.name for p in (tmp_path / "figures").iterdir()} == {
        f"{n}.{k}" for n in names for k in ("pdf", "png")
    }
    with (tmp_path / "units.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["layer"] for row in rows] == ["1"] * 30 + ["2"] * 12 + ["3"] * 6
    assert rows[31]["alive"] == "0"


def test_two_layer_reports(two_layer, unseen, tmp_path):
    natimg.write_report(two_layer, unseen, tmp_path)
    assert {"modulation", "grating-scan", "pools-1", "filters"} <= {
        p.stem for p in (tmp_path / "figures").iterdir()
    }
    data = natimg.make_isa(1000, 6, 3, rng=0).data
    model = natimg.TwoLayerModel(
        remove_dc=False, gain_control=False, n_steps=50, verbose=False
    ).fit(data)
    (tmp_path / "figures/mine.png").touch()
    assert natimg.write_report(model, data, tmp_path)["score_matching_loss"] < 0
    left = {p.stem for p in (tmp_path / "figures").iterdir()}
    assert {"mine", "training"} <= left and "grating-scan" not in left


def test_plots_take_and_return_matplotlib_objects(model, unseen):
    figure, ax = plt.subplots()
    assert plot.max_correlation(analysis.max_correlation(model, unseen), ax=ax) is ax and ax.patches
    assert plot.features(model).figure is not figure
    assert len(plot.training(model).axes) == 2
    plt.close("all")
