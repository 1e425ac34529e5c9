import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from scipy.io import loadmat
from scipy.signal import correlate

import natimg

PHOTO = skimage.data.astronaut()[100:160, 180:250].astype(np.float32) / 255


def session_of(command, tmp_path, line):
    for name in ("torch", "onnxscript"):
        pytest.importorskip(name)
    onnxruntime = pytest.importorskip("onnxruntime")
    assert command(f"export {line} --out m.onnx") == "wrote m.onnx\n"
    assert b"torch_layers.py" not in (tmp_path / "m.onnx").read_bytes()
    return onnxruntime.InferenceSession(tmp_path / "m.onnx")


def as_batch(image):
    return np.moveaxis(image, -1, 0)[None]


def test_onnx_of_a_model(command, tmp_path):
    session = session_of(command, tmp_path, "three-layer-color")
    model = natimg.pretrained("three-layer-color")
    flat = np.full((17, 16, 3), 0.3, np.float32)
    for image in (PHOTO, PHOTO[:19, :45], flat, PHOTO[:16, :16]):
        maps, energy = session.run(["outputs", "energy"], {"images": as_batch(image)})
        assert_allclose(maps[0], model.feature_maps(image), atol=5e-3)
    assert_allclose(energy, -model.score_samples(image[None]), atol=1e-2)


@pytest.mark.long
def test_onnx_of_a_prior(command, tmp_path):
    prior = natimg.DeepPrior((6, 4, 4, 3), 4, n_steps=20, random_state=0, verbose=False)
    prior.fit(natimg.sample_patches([PHOTO], 100, 16, rng=0, color=True)).save(tmp_path / "p.npz")
    session = session_of(command, tmp_path, "p.npz --color --layer 3")
    for image, sigma in ((PHOTO, 0.1), (PHOTO[:5, :33], 0.03)):
        maps, energy = session.run(None, {"images": as_batch(image), "sigma": np.float32([sigma])})
        assert_allclose(maps[0], prior.feature_maps(image, 3, sigma=sigma), rtol=1e-3, atol=1e-3)
        assert_allclose(energy, -prior.log_density(image, sigma), rtol=1e-3)


def test_matlab_gets_the_papers_equations_in_its_own_order(command, tmp_path):
    command("export three-layer-color --out m.mat")
    m, patch = loadmat(tmp_path / "m.mat"), PHOTO[:16, :16]

    def gain_control(v, whitening, mean=0):
        white = whitening @ (v - v.mean() - mean)
        return white / np.sqrt(np.mean(white**2))

    column = patch.reshape(-1, 1, order="F")  # patch(:)
    x = gain_control(column, m["whitening"])[: int(m["n_components"].item())]
    y2 = np.log1p(m["weights2"] @ (m["weights1"] @ x) ** 2)
    y3 = np.maximum(m["weights3"] @ gain_control(y2, m["whitening2"], m["mean2"]), 0)
    model = natimg.pretrained("three-layer-color")
    assert_allclose(y3.T, model.transform(patch[None]), atol=2e-3)
    picture = m["features"][5].reshape(m["patch_size"].astype(int).ravel(), order="F")
    assert_allclose(picture[..., 0], model.features_[5].reshape(16, 16, 3))


def test_matlab_gets_a_prior_as_convolutions(command, tmp_path):
    command("export deep-denoiser --out m.mat")
    m, image = loadmat(tmp_path / "m.mat"), PHOTO - PHOTO.mean(axis=(0, 1))
    expected = natimg.pretrained("deep-denoiser").feature_maps(image, 1, sigma=1)[7]
    filtered = correlate(image, m["color_y1_weights"][..., 7], "valid")[1::2, 1::2, 0]
    assert_allclose(filtered + m["color_y1_bias"][7], expected[2:-2, 2:-2], atol=1e-4)
    assert m["layers"].item().split()[1:3] == ["y1", "y2"]


def test_the_network_file(command, model_file, tmp_path):
    command(f"export {model_file} --out m.natcore")
    assert (tmp_path / "m.natcore").read_bytes() == natimg.load(model_file).to_stack().to_bytes()
    command("export deep-denoiser --color --out m.natcore")
    stack = natimg.pretrained("deep-denoiser").color_stack_
    assert (tmp_path / "m.natcore").read_bytes() == stack.to_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("denoiser --out m.pt", "must end in .onnx, .mat"),
        ("denoiser --out m.mat --layer 1", "--layer is for ONNX"),
        ("denoiser --out m.mat --color", "has none"),
        ("nothing --out m.mat", "no model file"),
    ],
)
def test_refusals(command, tmp_path, line, message):
    assert message in command(f"export {line}", 1)
    assert not list(tmp_path.iterdir())
