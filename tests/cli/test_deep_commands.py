"""The commands with --model deep."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg._cli import demo, presets
from natimg._cli.main import main
from natimg._cli.parser import build_parser
from natimg._cli.settings import configured_model

SMALL = "--model deep --patch-size 8 --patches 3000 --components 24 --steps 40 --quiet"


@pytest.fixture(scope="module")
def deep_file(photo_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("deep") / "deep.npz"
    options = f"{SMALL} --layers 16,8,5,4 --set gain_control=learned"
    assert main(["fit", str(photo_folder), "--out", str(path), *options.split()]) == 0
    return path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--model deep", {"layers": (300, 100, 50, 30), "n_components": 600, "joint": True}),
        ("--model deep --preset quick", {"layers": (120, 42, 20), "n_components": 160}),
        ("--model deep --layers 9,8 --estimator dsm", {"layers": (9, 8), "estimator": "dsm"}),
        ("--model deep --set layers=[9,8] --set joint=false", {"layers": [9, 8], "joint": False}),
        ("--model deep --layers 5,4 --set layers=9,8", {"layers": (9, 8)}),
        ("--model deep --vectors", {"remove_dc": False, "n_components": None}),
        ("--model two-layer --estimator nce", {"estimator": "nce"}),
    ],
)
def test_flags_become_settings(options, expected):
    arguments = build_parser().parse_args(f"fit data --out m.npz {options}".split())
    assert expected.items() <= configured_model(arguments).get_params().items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model deep --layers 300", "from 2 to 16 sizes"),
        ("--model deep --layers 300,0,50", "size of layer 2"),
        ("--model deep --layers 300,many", "whole numbers with commas"),
        ("--model deep --layers=", "whole numbers with commas"),
        ("--model deep --set layers=[3.5,2]", "size of layer 1"),
        ("--model deep --estimator mle", "'nce', 'cnce', 'dsm'"),
        ("--model deep --filters 30", "deep model takes --components, --layers"),
        ("--model two-layer --estimator dsm", "'score-matching', 'nce'"),
        ("--layers 30,10", "--layers needs --model hierarchy or deep-denoiser or deep;"),
        ("--estimator nce", "--estimator needs --model hierarchy or two-layer or deep"),
        ("--vectors", "--vectors needs one of these for --model: two-layer, deep, ica"),
    ],
)
def test_bad_settings_are_refused_before_the_data_are_sought(command, options, message):
    (line,) = command(f"fit nowhere --out m.npz {options}", status=1).splitlines()
    assert line.startswith("natimg: error: ") and message in line


def test_info_gives_the_joint_error(deep_file, capsys):
    assert main(["info", str(deep_file)]) == 0
    shown = dict(line.split(":", 1) for line in capsys.readouterr().out.splitlines())
    error = natimg.load(deep_file).history_[-1]["joint_error"]
    assert float(shown["joint_error"]) == pytest.approx(error, rel=1e-3)
    assert "24-16-8-5-4" in shown["model"]


def test_transform_takes_any_layer(command, deep_file, unseen):
    model, patches = natimg.load(deep_file), unseen[:50]
    np.save("x.npy", patches)

    def saved(option):
        command(f"transform {deep_file} x.npy --out y.npy {option}")
        return np.load("y.npy")

    for option, layer in (("", 4), ("--layer 1", 1), ("--layer 3", 3), ("--layer y4", 4)):
        assert_array_equal(saved(option), model.transform(patches, layer=layer))
    assert_allclose(saved("--layer z2"), model.responses(patches).z2, atol=1e-3)
    assert saved("--layer drive4").min() < 0
    for number in (0, 5):
        refusal = command(f"transform {deep_file} x.npy --out y.npy --layer {number}", status=1)
        assert "from 1 to 4" in refusal


def test_sample(command, deep_file):
    command(f"sample {deep_file} --out s.npy -n 3 --steps 20")
    assert np.load("s.npy").shape == (3, 8, 8)


def test_vectors(command):
    data = natimg.make_isa(2000, 6, 3, rng=0).data
    np.save("x.npy", data)
    command("fit x.npy --out m.npz --vectors --model deep --layers 6,4,2 --steps 40")
    command("transform m.npz x.npy --out y.npy --layer 2")
    model = natimg.load("m.npz")
    assert model.n_components_ == data.shape[1]
    assert_array_equal(np.load("y.npy"), model.transform(data, layer=2))


def test_demo(command, monkeypatch):
    settings = {"layers": (16, 8, 4), "n_components": 24, "n_steps": 40}
    small = presets.FitDefaults(natimg.DeepModel, 8, 3000, settings)
    monkeypatch.setitem(presets.PRESETS, ("deep", "quick"), small)
    monkeypatch.setattr(demo, "compose_report", lambda *_: ({}, {}))  # it has tests of its own
    command("demo --model deep --out shown")
    assert natimg.load("shown/model.npz").stack_.n_outputs == 4
    assert natimg.read_image("shown/filters.png").std() > 0.05
