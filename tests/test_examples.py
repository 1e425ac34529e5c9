"""The example scripts and the code in the manual run."""

import re
import shutil
import sys

import pytest

from programs import ROOT, run

FEW_UNITS = """
from natimg.analysis._cortex import recording
assert recording.MOST_UNITS
recording.MOST_UNITS = 4
"""


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("own_model.py", r"tells 9\d% of patches.*\n.*F1/F0 = 0\.[01]"),
        ("isa.py", r"at least (99|100)\.\d% in one"),
        (
            "compare_estimators.py 1",
            r"(?s)matching +30000 samples: error 0\.00.*nce +30000 samples: error 0\.00",
        ),
        ("classify_images.py", r"(?s)pixels +1?\d\.\d%.*learned, layer 2 +[3-9]\d\.\d%"),
        ("probe_your_network.py", r"prefers 0° at 0.15.*\n.*column 2\d\nF1/F0 = 0\.0"),
    ],
)
def test_scripts(script, expected, tmp_path):
    name, *arguments = script.split()
    code = (ROOT / "examples" / name).read_text("utf-8")
    code = re.sub(r"(?m)^SIZES = \[.*, ", "SIZES = [", code)  # only the largest is checked
    (tmp_path / name).write_text(code, "utf-8")
    assert re.search(expected, run(tmp_path, sys.executable, name, *arguments))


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
    return re.sub(r"\b(\d+_000|\d{3})_000\b", "20_000", code)


def with_few_units(code):
    code = code.replace("DeepPrior(n_steps=", "DeepPrior((16, 8, 8), n_steps=")
    code = code.replace(
        "HierarchicalModel(n_steps=", "HierarchicalModel((8, 8), n_windows=2000, n_steps="
    )
    return FEW_UNITS + code if re.search("cortex|report", code) else code


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{path.name}"
            for path in sorted(ROOT.glob("docs/*.md"))
            if "```python" in path.read_text("utf-8")
        ),
    ],
)
def test_python_in_the_docs(page, photo_folder, model_file, tmp_path, pytestconfig):
    """With training cut short, and sample files under the names that the pages use."""
    shutil.copytree(photo_folder, tmp_path / "photos")
    shutil.copy(model_file, tmp_path / "model.npz")
    shutil.copy(photo_folder / "0.png", tmp_path / "photo.png")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S))
    assert code
    if "torch" in code:
        pytest.importorskip("torch")
    code = cut_short(code)
    if not pytestconfig.getoption("full_size"):
        code = with_few_units(code)
    run(tmp_path, sys.executable, "-c", code)
