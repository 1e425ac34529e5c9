"""natimg encode, from files to its page and tables."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import natimg
from browsing import PHONE, assert_looks_whole, go_to, opened
from natimg._cli.main import main

N = 60
NEURONS = ["=1+1", "</script><b>x", "silent"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The first neuron follows the brightness of the top left corner."""
    folder, rng = tmp_path_factory.mktemp("lab"), np.random.default_rng(0)
    (folder / "images").mkdir()
    images = rng.integers(256, size=(N, 2, 2), dtype=np.uint8).repeat(10, 1).repeat(10, 2)
    names = [f"img{number}.png" for number in range(N)]
    for name, image in zip(names, images):
        Image.fromarray(image).save(folder / "images" / name)
    rates = np.column_stack([images[:, 0, 0], images[:, -1, -1], np.zeros(N)])
    trials = np.tile(rates, (2, 1)) + rng.normal(0, 10, (2 * N, 3)) * [1, 1, 0]
    table = pd.DataFrame(trials, [f"{folder}/{name}" for name in 2 * names], NEURONS)
    table.sample(frac=1, random_state=0).to_csv(folder / "rates.csv")
    patches = natimg.sample_patches([rng.random((64, 64))], 500, 6, rng=0)
    natimg.TwoLayerModel(4, n_steps=5, random_state=0).fit(patches).save(folder / "@$a_$.npz")
    return folder


def encode(lab, out, *flags, responses=None):
    inputs = ["--images", lab / "images", "--responses", responses or lab / "rates.csv"]
    arguments = ["encode", lab / "@$a_$.npz", *inputs, "--out", out, "--threads", 1, *flags]
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def out(lab):
    (out := lab / "out").mkdir()
    (out / "scores.csv").write_text("mine")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.filters", [])  # the command prints them
        assert encode(lab, out, "--crop", 16, "--size", 12, "--grid", 2, "--optimal", 1) == 0
    return out


def test_tables(out):
    scores = pd.read_csv(out / "scores.csv").set_index("model")
    assert set(scores.index) == {"'@$a_$.npz", "'@$a_$.npz, random", "pixels", "Gabor bank"}
    pixels, gabors = scores.loc["pixels"], scores.loc["Gabor bank"]
    assert 0.95 < pixels.score_low < pixels.score < pixels.score_high
    assert pixels.share_of_ceiling == pytest.approx(1, abs=0.02)
    assert pixels.difference_from_gabor == pytest.approx(pixels.score - gabors.score, abs=1e-5)
    neurons = pd.read_csv(out / "neurons.csv")
    assert list(neurons.name) == ["'=1+1", *NEURONS[1:]]
    assert list(neurons.n_trials) == [2 * N] * 3
    assert list(neurons.pixels.isna()) == [False, False, True]
    assert (out / "scores.kept-1.csv").read_text() == "mine"


def test_page(lab, out):
    assert str(lab) not in (out / "report.html").read_text()
    with opened(out / "report.html", PHONE) as page:
        assert "copies of your images" in page.inner_text("header")
        assert_looks_whole(page, "encode-scores")
        go_to(page, "#methods")
        assert "by name" in page.inner_text("#methods")
        assert "cropped to 16 x 16 from row 2, column 2, resized to 12" in page.inner_text("main")
        go_to(page, "#units")
        assert_looks_whole(page, "encode-neurons")
        n_optimal = 0
        for number, name in enumerate(NEURONS):
            go_to(page, f"#neuron-{number}")
            assert page.inner_text("#unit h2") == name
            assert page.locator("#unit circle").count() == N * (name != "silent")
            assert_looks_whole(page, f"encode-neuron-{number}")
            n_optimal += page.get_by_alt_text("Its optimal image").count()
        assert n_optimal == 1


def test_refusals_leave_the_folder_alone(lab, tmp_path, capsys):
    np.save(short := tmp_path / "short.npy", np.ones((3, N - 1)))
    (inside := tmp_path / "neurons.csv").write_bytes((lab / "rates.csv").read_bytes())
    for out, flags, responses, cause in [
        (tmp_path / "new", [], short, "60 images in images, but the responses in short.npy"),
        (tmp_path, [], inside, "is an input"),
        (short, [], None, "needs a folder"),
        (tmp_path / "new", ["--layers", "9"], None, "layer"),
        (tmp_path / "new", ["--crop", "30"], None, "does not lie within"),
    ]:
        assert encode(lab, out, *flags, responses=responses) == 1
        assert cause in capsys.readouterr().err
    assert sorted(tmp_path.iterdir()) == [inside, short]
