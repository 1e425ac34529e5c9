"""Programs in C and Cython that use the library and read exported models."""

import io
import os
import shutil
import struct
import subprocess
import sys
import warnings

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import natcore
import natimg
import stored_a1db050 as stored
import stored_v4
from fuzz.seeds import EARLIER_EXPORTS, small_stack
from programs import ROOT, run
from stored_release import FOLDER as RELEASE
from stored_release import assert_as_recorded, recorded

CONSUMERS = ROOT / "tests/consumers"


@pytest.fixture(scope="module", params=[("cc", "auto"), ("clang", "disabled")], ids=" ".join)
def c_project(request, tmp_path_factory):
    """The example, built along with a second program, since the library is slow to build."""
    compiler, openmp = request.param
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    project = shutil.copytree(ROOT / "examples/embed_c", tmp_path_factory.mktemp("c") / "project")
    shutil.copytree(natcore.get_subproject(), project / "subprojects/natcore")
    shutil.copy(CONSUMERS / "exported.c", project)
    with (project / "meson.build").open("a") as file:
        file.write("executable('exported', 'exported.c', dependencies: dependency('natcore'))\n")
    options = f"-Dnatcore:openmp={openmp}", "-Dc_args=-O0"  # which compiles much sooner
    run(project, "meson", "setup", "build", *options, CC=compiler)
    run(project, "meson", "compile", "-C", "build")
    return project


@pytest.fixture(scope="module")
def deep_model(patches):
    settings = {"n_steps": 50, "gain_control": "learned", "random_state": 0, "verbose": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not learned")
        return natimg.DeepModel((20, 10, 6, 4), 30, **settings).fit(patches[:5000])


def test_embedding_in_c(c_project, model, two_layer, deep_model, unseen):
    respond = [c_project / "build/respond", "model", "patches"]
    unseen[:200].tofile(c_project / "patches")
    for fitted in (model, two_layer, deep_model):
        fitted.export(c_project / "model")
        printed = run(c_project, *respond)
        assert_allclose(np.loadtxt(printed.splitlines()), fitted.transform(unseen[:200]), atol=1e-3)
        os.truncate(c_project / "model", 1000)
        refused = subprocess.run(respond, cwd=c_project, capture_output=True)
        assert refused.returncode == 1 and b"not an exported" in refused.stderr


def test_a_map_of_a_picture_in_c(c_project, model):
    scene = skimage.data.astronaut()[50:150, 150:290]
    cases = [(model, 8, scene[..., 1]), (natimg.pretrained("three-layer-color"), 16, scene)]
    for fitted, side, picture in cases:
        fitted.export(c_project / "model")
        Image.fromarray(picture).save(c_project / "picture", "PPM")
        command = [c_project / "build/map", "model", str(side), "picture", "2"]
        drawn = Image.open(io.BytesIO(subprocess.check_output(command, cwd=c_project)))
        expected = fitted.feature_maps(picture)[2]
        assert_allclose(np.asarray(drawn), 255 * expected / expected.max(), atol=0.6)
    refused = subprocess.run([*command[:2], "9", *command[3:]], cwd=c_project, capture_output=True)
    assert refused.returncode == 1 and b"another side" in refused.stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_c_reads_every_kind_of_layer_and_its_term(c_project, dtype):
    stack = small_stack(dtype)
    (c_project / "model").write_bytes(stack.to_bytes())
    names, *log_p = run(c_project, c_project / "build/exported", "show", "model").splitlines()
    x = 1 / (1 + np.arange(len(log_p) * stack.n_inputs).reshape(len(log_p), -1))
    assert tuple(names.split()) == stack.names
    assert_allclose(np.array(log_p, float), natcore.log_density(stack, x), rtol=1e-5)


def test_c_reads_the_exports_of_a1db050(c_project):
    recorded = np.load(stored.FOLDER / "results.npz")
    for name in ("deep", "deep-learned"):
        shown = run(c_project, "build/exported", "show", stored.FOLDER / f"{name}.natcore")
        log_p = np.array(shown.splitlines()[1:], float)
        assert_allclose(log_p, recorded[f"{name}/in C"], rtol=1e-3)
    for name in ("three-layer", "deep"):
        np.float32(stored.samples_for(name) / 255).tofile(c_project / "patches")
        printed = run(c_project, "build/respond", stored.FOLDER / f"{name}.natcore", "patches")
        assert_allclose(np.loadtxt(printed.splitlines()), recorded[f"{name}/transform"], atol=2e-3)


def test_c_reads_the_export_of_a_composed_model(c_project):
    recorded, export = (
        np.load(stored_v4.FOLDER / "results.npz"),
        stored_v4.FOLDER / "patches.natcore",
    )
    names, *log_p = run(c_project, "build/exported", "show", export).splitlines()
    assert set(names.split()) >= set(stored_v4.LAYERS)
    assert_allclose(np.array(log_p, float), recorded["patches/in C"], rtol=1e-3)
    np.float32(stored_v4.samples_for("patches")).tofile(c_project / "patches")
    printed = run(c_project, "build/respond", export, "patches")
    assert_allclose(np.loadtxt(printed.splitlines()), recorded["patches/top"], atol=2e-3)


def recorded_samples(count):
    """Those for which stored/release/c-program.json.gz has each layer's outputs."""
    state, values = 1, []
    for _ in range(count):
        state = (state * 1664525 + 1013904223) % 2**32
        values.append(state / 2**32)
    return np.array(values)


@pytest.mark.parametrize("name", ["three-layer", "three-layer-rescaled", "two-layer-vectors"])
def test_c_reads_every_layer_of_version_1(c_project, name):
    model, expected = natimg.load(RELEASE / f"{name}.npz"), recorded("c-program")[name]
    samples = recorded_samples(70 * model.n_features_in_)
    samples.astype(model.weights1_.dtype).tofile(c_project / "samples")
    printed = run(c_project, "build/exported", "layers", RELEASE / f"{name}.network", "samples")
    found = dict(line.split(":") for line in printed.splitlines())
    assert found.keys() == expected.keys() & {"y1", "y2", "drive3", "y3"}
    for layer, numbers in found.items():
        assert_as_recorded(np.array(numbers.split(), float), expected[layer], 1e-4)


@pytest.mark.parametrize("name", ["three-layer", "two-layer", "deep"])
def test_c_tapers_faint_patches(c_project, name):
    model = natimg.load(stored.FOLDER / f"{name}.npz")
    rows = stored.samples_for(name)[:20].reshape(20, -1) / 255
    faint = np.float32(rows * np.geomspace(1e-3, 1, 20)[:, None])
    model.export(c_project / "model")
    faint.tofile(c_project / "patches")
    printed = run(c_project, "build/respond", "model", "patches")
    assert_allclose(np.loadtxt(printed.splitlines()), model.transform(faint), atol=1e-4)


def test_c_refuses_damaged_files_or_runs_them_safely(c_project):
    newest = [small_stack(dtype).to_bytes() for dtype in (np.float32, np.float64)]
    for content in [*newest, *(path.read_bytes() for path in EARLIER_EXPORTS)]:
        (c_project / "model").write_bytes(content)
        run(c_project, c_project / "build/exported", "damage", "model")


def test_c_adds_an_images_score_and_denoises_by_either_function(c_project):
    run(c_project, "build/exported", "promises", stored.FOLDER / "deep.natcore")


def test_c_refuses_a_later_version(c_project):
    content = bytearray(small_stack(np.float32).to_bytes())
    content[8] += 1
    (c_project / "model").write_bytes(content)
    refused = subprocess.run(
        ["build/exported", "show", "model"], cwd=c_project, capture_output=True
    )
    assert refused.returncode == 1 and b"refused" in refused.stderr


def test_c_refuses_a_network_that_has_no_inputs(c_project):
    """Its length agrees with its header, and a caller would divide by the size of a patch."""
    start = struct.pack("<8s3i4x", b"NATCORE", 1, 0, 0)
    (c_project / "model").write_bytes(start + bytes(64))
    respond = [c_project / "build/respond", "model", "model"]
    assert subprocess.run(respond, cwd=c_project, capture_output=True).returncode == 1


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
    run(tmp_path, "meson", "setup", "build", ROOT / "examples/embed_cython", "-Doptimization=0")
    run(tmp_path, "meson", "compile", "-C", "build")
    x = unseen.reshape(len(unseen), -1)
    np.save(tmp_path / "build/x.npy", x)
    script = f"""import natimg, numpy as np, strongest
model, x = natimg.load({str(model_file)!r}), np.load("x.npy")
np.save("y.npy", strongest.strongest_pools(model.to_stack(), x))
assert (strongest.strongest_pools(model.to_network(), x) == np.load("y.npy")).all()
print(strongest.least_likely(model.to_stack(), x))"""
    printed = run(tmp_path / "build", sys.executable, "-c", script)
    y2 = natcore.forward(model.to_network(), x, "y2")
    assert_array_equal(np.load(tmp_path / "build/y.npy"), y2.argmax(axis=1))
    assert int(printed) == natcore.log_density(model.to_stack(), x).argmin()
