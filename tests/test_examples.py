"""The example scripts and the code in the manual run."""

import re
import shutil
import sys

import matplotlib.pyplot as plt
import pytest

from page_code import script_of
from programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.md"))]
SMALL_FIT = "--patches 20000 --steps 30 --set n_steps3=30 --filters 24 --pools 12 --outputs 4"


@pytest.fixture
def execute(tmp_path, monkeypatch, capsys):
    """Runs a script in tmp_path, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(code):
        exec(code, {"__name__": "__main__"})
        return capsys.readouterr().out

    yield run
    plt.close("all")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("own_model.py", r"tells 9\d% of patches.*\n.*F1/F0 = 0\.[01]"),
        ("isa.py", r"at least (99|100)\.\d% in one"),
        pytest.param(
            "compare_estimators.py 1",
            r"(?s)matching +30000 samples: error 0\.00.*nce +30000 samples: error 0\.00",
            marks=pytest.mark.long,
        ),
        pytest.param(
            "classify_images.py",
            r"(?s)pixels +1?\d\.\d%.*learned, layer 2 +[3-9]\d\.\d%",
            marks=pytest.mark.long,
        ),
        ("probe_your_network.py", r"prefers 0° at 0.15.*\n.*column 2\d\nF1/F0 = 0\.0"),
    ],
)
def test_scripts(script, expected, execute, monkeypatch):
    name, *arguments = script.split()
    code = (ROOT / "examples" / name).read_text("utf-8")
    code = re.sub(r"(?m)^SIZES = \[.*, ", "SIZES = [", code)  # only the largest is checked
    code = code.replace("Margin(), ", "Margin(), n_steps=600, ")
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    assert re.search(expected, execute(code))


def cut_short(code):
    code = re.sub(r"\bn_steps=\d{3,}", "n_steps=30", code)
    without_steps = (
        r"((?:LayerModel|DeepModel|DeepPrior|HierarchicalModel)\((?:(?!n_steps=).)*?)random_state"
    )
    code = re.sub(without_steps, r"\1n_steps=30, random_state", code)
    code = re.sub(r"(PixelDensity\([^)]*?)random_state", r"\1n_temperatures=20, random_state", code)
    code = re.sub(
        r"(ThreeLayerModel\((?:(?!n_steps3=).)*?)random_state", r"\1n_steps3=30, random_state", code
    )
    code = code.replace("'quick',", f"'quick', *{SMALL_FIT.split()},")
    return re.sub(r"\b(\d+_000|\d{3})_000\b", "20_000", code)


def with_few_units(code):
    code = code.replace(
        "HierarchicalModel(n_steps=", "HierarchicalModel((8, 8), n_windows=2000, n_steps="
    )
    code = code.replace("ThreeLayerModel(n_steps", "ThreeLayerModel(40, 30, 12, 6, n_steps")
    code = code.replace("}, images, trials", "}, images, trials, stride=16")
    code = code.replace("layer=(1, 2))", "layer=(1, 2), baselines=False)")
    return code.replace("'encode',", "'encode', '--optimal', '1', '--layers', '2',")


def as_case(page):
    """The page on analysis calls what the docstrings' examples do, on larger models."""
    return pytest.param(page, id=page.stem, marks=[pytest.mark.long] * (page.stem == "analyze"))


@pytest.mark.parametrize("page", [*map(as_case, filter(script_of, PAGES))])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_code_in_the_manual(
    page, execute, photo_folder, model_file, tmp_path, drafts, pytestconfig, monkeypatch
):
    """With training cut short, and sample files under the names that the pages use."""
    shutil.copytree(photo_folder, tmp_path / "photos")
    shutil.copy(model_file, tmp_path / "model.npz")
    shutil.copy(photo_folder / "0.png", tmp_path / "photo.png")
    code = script_of(page)
    if "torch" in code:
        pytest.importorskip("torch")
    if not pytestconfig.getoption("full_size"):
        code = with_few_units(cut_short(code))
        monkeypatch.setattr("natimg.analysis._cortex.recording.MOST_UNITS", 4)
    execute(code)
    if page.parent.name == "tutorials":
        pictures = re.findall(r"\.\./images/(\S+)\)", page.read_text("utf-8"))
        drawn = {path.name for path in tmp_path.rglob("*")}
        assert pictures and set(pictures) - drawn <= {"report.png", "unit.png"}  # screenshots


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
