import gc
import os
import shlex
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import skimage.data

import natcore
import natimg
from drafting import drafting
from natimg._cli.main import main

matplotlib.use("agg")
SMALL = {"n_components": 40, "n_filters": 30, "n_pools": 12, "n_outputs": 6, "verbose": False}
# These start first, so that no worker is left alone with one at the end.
SLOWEST_FILES = (
    "test_demo.py",
    "test_examples.py",
    "test_instruction_sets.py",
    "test_docstrings.py",
    "test_embedding.py",
    "test_mpi.py",
    "test_long_runs.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--full-size",
        action="store_true",
        help="render reports in full, run the manual's code as it stands, and every kernel test "
        "on every instruction set",
    )


def pytest_configure(config):
    """Share the cores among the workers, which inherit these. A test may ask for more threads."""
    if n_workers := config.getoption("numprocesses", None):
        share = str(max(1, natcore.build_info().threads // n_workers))
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(variable, share)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all the libraries


@pytest.fixture(scope="session")
def photos():
    return [skimage.data.camera(), skimage.data.brick(), skimage.data.grass()]


@pytest.fixture(scope="session")
def patches(photos):
    return natimg.sample_patches(photos, 30_000, 8, rng=0, part="train")


@pytest.fixture(scope="session")
def unseen(photos):
    return natimg.sample_patches(photos, 4000, 8, rng=1, part="held-out")


@pytest.fixture
def small():
    """Makes unfitted three-layer models for 8 x 8 patches."""

    def make(**changes):
        settings = {**SMALL, "n_steps": 200, "n_steps3": 100, "random_state": 0}
        return natimg.ThreeLayerModel(**{**settings, **changes})

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "layer . has not learned")
        yield make


@pytest.fixture(scope="session")
def model(patches):
    return natimg.ThreeLayerModel(**SMALL, n_steps=2500, n_steps3=1000, random_state=0).fit(patches)


@pytest.fixture(scope="session")
def two_layer(patches):
    return natimg.TwoLayerModel(40, n_steps=1500, random_state=0, verbose=False).fit(patches)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def photo_folder(photos, tmp_path_factory):
    from PIL import Image

    folder = tmp_path_factory.mktemp("photos")
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in tmp_path, checks its exit status, and gives its messages."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        found = main(shlex.split(line))
        messages = capsys.readouterr().err
        assert found == status, messages
        return messages

    return run


@pytest.fixture
def drafts(pytestconfig):
    with drafting(pytestconfig, is_drawn=False):
        yield


@pytest.fixture
def drawn_drafts(pytestconfig):
    with drafting(pytestconfig, is_drawn=True):
        yield


@pytest.fixture(scope="session")
def scene():
    """A small color photograph, from 0.2 to 0.8, so that noise on it is not clipped."""
    return 0.2 + 0.6 * skimage.data.astronaut()[100:148, 180:244] / 255


@pytest.fixture
def real_data():
    if "NATIMG_TEST_DATA" not in os.environ:
        pytest.skip("NATIMG_TEST_DATA is not set")
    return Path(os.environ["NATIMG_TEST_DATA"])


@pytest.fixture(autouse=True)
def reports_without_baselines(monkeypatch):
    """They take time. A test that needs them sets this back."""
    monkeypatch.setattr("natimg._report.contents.Contents.has_baselines", False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
