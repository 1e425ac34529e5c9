import csv
import json
import re
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pytest

import natcore
import natimg
from browsing import assert_looks_whole, opened
from natimg import analysis, plot
from natimg._report import model_figures
from natimg._report.model import ModelContents
from natimg.analysis._summary import Findings

HOSTILE = "</title><script>alert(1)</script><img src=x>"
KEYS = """variance_kept layer2_active pooling_zero max_correlation max_correlation_random
layer3_active homogeneous inhomogeneous inhibition_drop inhibition_angle_mode
thresholds_negative gini_layer3"""


def test_report_with_dead_units_and_a_hostile_name(model, unseen, tmp_path):
    damaged = deepcopy(model)
    damaged.weights1_[0] = damaged.weights2_[1] = damaged.weights3_[2] = 0
    with natcore.threads(2):  # so that another process renders the figures
        summary = natimg.write_report(
            damaged, unseen[:1500], tmp_path, title=HOSTILE, source="a&b {{7*7}}"
        )
    assert (
        json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail) == summary
    )
    assert all(summary[key] is not None for key in KEYS.split())
    assert summary["layer2_alive"] == pytest.approx(11 / 12)
    page = (tmp_path / "report.html").read_text("utf-8")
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
    assert rows[31]["alive"] == rows[31]["responds"] == "0" and not rows[31]["cortex_f1_f0"]
    assert summary["cortex"]["layer2"]["n_silent"] == 1
    third = analysis.compare_to_cortex(damaged, baselines=False)
    assert summary["cortex"]["layer3"]["scores"] == third.scores
    with opened(tmp_path / "report.html", address="#unit-2-1") as shown:
        assert shown.locator("h1").inner_text() == HOSTILE
        assert "a&b {{7*7}}" in shown.locator("header").inner_text()
        assert "shows patches of the training images" in shown.locator("header").inner_text()
        assert_looks_whole(shown, "dead-unit")


def test_maps_are_not_of_the_users_photographs(model, photos):
    camera, brick = (
        ModelContents(model, natimg.PatchStream([photo], 500, 8, rng=0)).photograph.frames
        for photo in photos[:2]
    )
    assert np.corrcoef(camera.ravel(), brick.ravel())[0, 1] == pytest.approx(1)


def test_an_unhealthy_fit_says_why(model, unseen):
    def problems(fitted):
        return [check.problems for check in ModelContents(fitted, unseen).health()]

    spoiled = deepcopy(model)
    spoiled.bias3_[:] = -1
    assert problems(spoiled) == [[], []]
    spoiled.weights2_[:4] = spoiled.weights2_[4]
    spoiled.bias3_[:] = 0.1
    second, third = problems(spoiled)
    assert "4 of its 12 units are copies of others" in second
    assert "6 of its units are always above threshold" in third


def test_chains_that_have_not_mixed_show_no_samples(model, unseen, monkeypatch):
    *_, caption, figure = model_figures._samples(Findings(model, unseen))
    assert len(figure.axes) == 2 and "not shown" not in caption
    monkeypatch.setattr(model_figures, "MIXED_BELOW", 0.9)
    *_, caption, figure = model_figures._samples(Findings(model, unseen))
    assert len(figure.axes) == 1 and "not shown" in caption


@pytest.mark.usefixtures("drafts")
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
