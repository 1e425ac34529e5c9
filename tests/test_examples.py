import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natcore

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "MPLBACKEND": "agg",
}


def run(folder, *command, **variables):
    done = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("isa.py", r"at least (99|100)\.\d% in one"),
        (
            "compare_estimators.py 1",
            r"(?s)matching +30000 samples: error 0\.00.*nce +30000 samples: error 0\.00",
        ),
        ("probe_your_network.py", r"prefers 0° at 0.15.*\n.*column 2\d\nF1/F0 = 0\.0"),
    ],
)
def test_scripts(script, expected, tmp_path):
    name, *arguments = script.split()
    assert re.search(expected, run(tmp_path, sys.executable, ROOT / "examples" / name, *arguments))


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/guide.md", "docs/prior.md", "docs/embedding.md", "docs/saved-format.md"],
)
def test_python_in_the_docs(page, photo_folder, model_file, tmp_path):
    """With training cut short, and sample files under the names that the pages use."""
    shutil.copytree(photo_folder, tmp_path / "photos")
    shutil.copy(model_file, tmp_path / "model.npz")
    shutil.copy(photo_folder / "0.png", tmp_path / "photo.png")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S))
    assert code
    code = re.sub(
        r"((?:LayerModel|DenoisingPrior)\([^)]*?)random_state", r"\1n_steps=30, random_state", code
    )
    code = re.sub(r"(PixelDensity\([^)]*?)random_state", r"\1n_temperatures=20, random_state", code)
    run(tmp_path, sys.executable, "-c", re.sub(r"\b\d+_000_000\b", "20_000", code))


@pytest.mark.parametrize(("compiler", "openmp"), [("cc", "auto"), ("clang", "disabled")])
def test_embedding_in_c(compiler, openmp, model, two_layer, unseen, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    project = shutil.copytree(ROOT / "examples/embed_c", tmp_path / "project")
    shutil.copytree(natcore.get_subproject(), project / "subprojects/natcore")
    run(project, "meson", "setup", "build", f"-Dnatcore:openmp={openmp}", CC=compiler)
    run(project, "meson", "compile", "-C", "build")
    unseen[:200].tofile(project / "patches")
    for fitted in (model, two_layer):
        fitted.export(project / "model")
        printed = run(project, project / "build/respond", "model", "patches")
        assert_allclose(np.loadtxt(printed.splitlines()), fitted.transform(unseen[:200]), atol=1e-3)
    os.truncate(project / "model", 1000)
    refused = subprocess.run(
        [project / "build/respond", "model", "patches"], cwd=project, capture_output=True
    )
    assert refused.returncode == 1 and b"not an exported" in refused.stderr


def test_the_header_is_valid_cpp(tmp_path):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    source = ROOT / "examples/embed_c/respond.c"
    run(
        tmp_path,
        "c++",
        "-x",
        "c++",
        "-fsyntax-only",
        "-Wall",
        "-Werror",
        "-I",
        natcore.get_include(),
        source,
    )


def test_embedding_in_cython(model, model_file, unseen, tmp_path):
    run(tmp_path, "meson", "setup", "build", ROOT / "examples/embed_cython")
    run(tmp_path, "meson", "compile", "-C", "build")
    np.save(tmp_path / "build/x.npy", unseen.reshape(len(unseen), -1))
    script = f"""import natimg, numpy as np, strongest
network = natimg.load({str(model_file)!r}).to_network()
np.save("y.npy", strongest.strongest_pools(network, np.load("x.npy")))"""
    run(tmp_path / "build", sys.executable, "-c", script)
    y2 = natcore.forward(model.to_network(), unseen.reshape(len(unseen), -1), "y2")
    assert_array_equal(np.load(tmp_path / "build/y.npy"), y2.argmax(axis=1))
