"""Models as PyTorch modules, and modules as subjects of the probes."""

import io
import subprocess
import sys
import warnings
from copy import deepcopy

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal

import natcore
import natimg
from natimg import analysis
from natimg.layers._kinds import KINDS

torch = pytest.importorskip("torch")
BRIEF = {"n_steps": 60, "random_state": 0, "verbose": False}


def batch_of(*images):
    """Of images or clips that have their channels last."""
    return torch.tensor(np.array(images, np.float32)).movedim(-1, 1)


def assert_close(tensor, expected, tolerance=1e-3):
    assert tensor.shape == np.shape(expected)
    assert_allclose(
        tensor.detach(), expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1)
    )


@pytest.fixture(scope="module")
def models(model, two_layer, patches):
    few = patches[:4000]
    clips = [np.array([np.roll(skimage.data.camera()[:90, :90], t, 1) for t in range(20)])]
    blocks = natimg.sample_patches(clips, 3000, 5, rng=0, frames=3) + few[:3000, None, :5, :5] / 9
    with warnings.catch_warnings(action="ignore"):
        learned = natimg.DeepModel((20, 10, 6, 4), 30, gain_control="learned", **BRIEF)
        return {
            "three layers": model,
            "two layers": two_layer,
            "oblong, log": natimg.TwoLayerModel(20, nonlinearity="log", **BRIEF).fit(
                few[:, :5, :7]
            ),
            "learned gain": learned.fit(few),
            "dsm, splines": natimg.DeepModel(
                (20, 10, 6), 30, estimator="dsm", learn_nonlinearity="fixed", **BRIEF
            ).fit(few),
            "video": natimg.DeepModel((20, 10, 6), 20, **BRIEF).fit(blocks),
            "color": natimg.pretrained("three-layer-color"),
            "the paper's": natimg.pretrained("three-layer"),
        }


NAMES = ["three layers", "two layers", "oblong, log", "learned gain", "dsm, splines"]
NAMES += ["video", "color", "the paper's"]


def frames_for(model, rows=37, columns=41):
    """With a flat corner, and its channels last."""
    picture = skimage.data.astronaut()[100 : 100 + rows, 180 : 180 + columns] / 255
    picture[:12, :12] = 0.3
    picture = picture[..., : model.geometry_.channels]
    if model.geometry_.frames > 1:
        return np.array([np.roll(picture, shift, 1) for shift in range(5)])
    return picture


@pytest.mark.parametrize("name", NAMES)
def test_maps_energy_and_gradient_agree(models, name):
    model = models[name]
    image, patch = frames_for(model), model.geometry_
    for layer in range(1, len(model.weights_) + 1):
        assert_close(model.to_torch(layer)(batch_of(image))[0], model.feature_maps(image, layer))
    strided = model.to_torch(stride=3, padding="same")(batch_of(image, 1 - image))
    assert strided.is_contiguous()  # as plenoptic expects
    assert_close(strided[1], model.feature_maps(1 - image, stride=3, padding="same"))

    # Two windows, side by side.
    strip = (image[: patch.frames] if patch.frames > 1 else image)[..., -patch.rows :, :, :]
    windows = [strip[..., left : left + patch.columns, :] for left in (0, 1)]
    samples, x = np.reshape(windows, (2, *patch.shape)), batch_of(*windows).requires_grad_()
    module, log_p = model.to_torch(), model.score_samples(samples)
    assert_close(module(x).flatten(1), model.transform(samples))
    assert_close(module.energy(x), -log_p)
    assert_close(module.energy(batch_of(strip[..., : patch.columns + 1, :])), [-log_p.sum()])
    gradient = torch.autograd.grad(module.energy(x).sum(), x)[0].movedim(1, -1)
    assert_close(gradient.reshape(samples.shape), -model.log_density_gradient(samples))


def test_every_kind_and_phi_has_a_form():
    from natcore._stack import PHI_NAMES
    from natimg._export import torch_layers

    assert set(torch_layers._FORWARD) == set(KINDS)
    assert set(torch_layers._PHI) == set(PHI_NAMES)


def test_vectors():
    data = natimg.make_isa(500, 6, 3, rng=0).data
    model = natimg.TwoLayerModel(remove_dc=False, gain_control=False, **BRIEF).fit(data)
    x = torch.tensor(data).float()
    assert_close(model.to_torch(1)(x), model.transform(data, 1))
    assert_close(model.to_torch().energy(x), -model.score_samples(data))


@pytest.mark.filterwarnings("ignore:log Z rests")
@pytest.mark.parametrize("name", ["three layers", "two layers"])
def test_a_densitys_energy_is_its_likelihood(models, name, patches, unseen):
    density = natimg.PixelDensity(models[name], n_chains=8, n_temperatures=20, verbose=False)
    module = density.set_params(random_state=0).fit(patches[:3000]).to_torch()
    assert_allclose(
        module.energy(batch_of(*unseen[:300, ..., None])).detach(),
        -density.score_samples(unseen[:300]),
        atol=0.02,
    )
    flat = torch.full((1, 1, 9, 9), 0.3, requires_grad=True)
    assert torch.autograd.grad(module.energy(flat), flat)[0].isfinite().all()


@pytest.mark.parametrize("shape", [(37, 42, 1), (24, 19, 3), (1, 2, 1)])
def test_the_deep_prior(shape, rng):
    prior = natimg.pretrained("deep-denoiser")
    image = skimage.data.astronaut()[100:, 180:][: shape[0], : shape[1], : shape[2]] / 255
    image += rng.normal(0, 0.05, shape)
    plain = image if shape[2] > 1 else image[..., 0]
    for layer in (1, 2, 4, 6):
        maps = prior.to_torch(layer, sigma=0.05)(batch_of(image))
        assert_close(maps[0], prior.feature_maps(plain, layer, sigma=0.05))
    x = batch_of(image, image).requires_grad_()
    energies = prior.to_torch().energy(x, torch.tensor([0.05, 0.2]))
    assert_close(energies, [-prior.log_density(plain, sigma) for sigma in (0.05, 0.2)])
    gradient = torch.autograd.grad(energies[0], x)[0][0].movedim(0, -1)
    assert_close(gradient, -np.atleast_3d(prior.log_density_gradient(plain, 0.05)))


def test_the_two_layer_prior(rng):
    prior, image = natimg.pretrained("denoiser"), rng.random((20, 23))
    x = batch_of(image[..., None]).requires_grad_()
    (gradient,) = torch.autograd.grad(prior.to_torch(sigma=0.2, level=2).energy(x), x)
    score = natcore.image_score(prior.stack_at(2), (image - image.mean()) / 0.2)
    assert_close(gradient[0, 0], -score / 0.2)


@pytest.mark.parametrize("name", [*NAMES[:-1], "deep-denoiser", "denoiser"])
def test_gradients_are_finite_on_flat_and_faint_images(models, name):
    model = models.get(name) or natimg.pretrained(name)
    module, varied = model.to_torch(), batch_of(frames_for(model, 17, 17))
    for image in (0 * varied, 0 * varied + 0.7, varied, 1e-18 * varied, 1e-30 * varied):
        image.requires_grad_()
        total = module(image).sum() + module.energy(image).sum()
        wanted = [image, *module.parameters()]
        gradients = torch.autograd.grad(total, wanted, allow_unused=True)
        assert total.isfinite() and all(each is None or each.isfinite().all() for each in gradients)


@pytest.mark.parametrize("name", ["learned gain", "three layers", "deep-denoiser"])
def test_devices_types_and_state(models, name):
    model = models.get(name) or natimg.pretrained(name)
    module, x = model.to_torch(), batch_of(frames_for(model, 12, 14))
    expected = module(x).detach()

    # A tensor that stayed on the processor would meet the others, and raise.
    elsewhere = deepcopy(module).to("meta")
    assert (
        elsewhere(x.to("meta")).shape == expected.shape and elsewhere.energy(x.to("meta")).is_meta
    )
    doubled = deepcopy(module).double()
    assert doubled.energy(x.double()).dtype == torch.float64
    assert_close(doubled(x.double()), expected.numpy())

    stored = io.BytesIO()
    torch.save(module.state_dict(), stored)
    emptied = elsewhere.to_empty(device="cpu")
    emptied.load_state_dict(torch.load(io.BytesIO(stored.getvalue())))
    assert_array_equal(emptied(x).detach(), expected)


def test_it_compiles_as_one_graph(models):
    """The tracing is what depends on us. `make test-long` also generates the code."""
    module = models["three layers"].to_torch()
    for function in (module, module.energy):
        compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="eager")
        for size in (12, 17):
            x = batch_of(frames_for(models["three layers"], size, size + 2))
            assert_close(compiled(x), function(x).detach().numpy())


@pytest.mark.long
@pytest.mark.parametrize("name", ["three-layer-color", "deep-denoiser"])
def test_compiled_code_and_its_gradient(name, rng):
    module = natimg.pretrained(name).to_torch()
    x = batch_of(rng.random((20, 24, 3))).requires_grad_()
    assert_close(torch.compile(module, fullgraph=True)(x), module(x).detach().numpy())
    compiled = torch.compile(module.energy, fullgraph=True)
    found, expected = (torch.autograd.grad(each(x), x)[0] for each in (compiled, module.energy))
    assert_close(found, expected.numpy())


@pytest.mark.parametrize("name", [*NAMES[:5], "deep-denoiser", "denoiser"])
def test_tuned_weights_come_back(models, name, tmp_path):
    model = models.get(name) or natimg.pretrained(name)
    module, x = model.to_torch(), batch_of(frames_for(model, 20, 20))
    before = module.energy(x).item()
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    module.energy(x).backward()
    optimizer.step()
    module.constrain()
    with torch.no_grad():
        module.stack.y2.weights[0, 0] = -0.5
    with pytest.raises(ValueError, match="of y2.weights are below 0: call the module's constrain"):
        model.from_torch(module)
    module.constrain()

    model.from_torch(module.double()).save(tmp_path / "tuned.npz")
    again = natimg.load(tmp_path / "tuned.npz").to_torch()
    assert_close(again(x), module(x.double()).detach().numpy())
    if name != "denoiser":  # which keeps no constant
        assert_close(again.energy(x), module.energy(x.double()).detach().numpy(), 1e-4)
    assert again.energy(x).item() != pytest.approx(before, abs=0.01)
    assert model.to_torch().energy(x).item() == before


def test_what_cannot_come_back(models, small, patches):
    model, module = models["three layers"], models["three layers"].to_torch()
    with pytest.raises(ValueError, match="x.projection is not this model's"):
        model.from_torch(small().fit(patches[:3000]).to_torch())
    with pytest.raises(ValueError, match="other layers"):
        models["two layers"].from_torch(module)
    with pytest.raises(ValueError, match="got Linear"):
        model.from_torch(torch.nn.Linear(2, 2))
    module.stack.y1.weights.detach()[0, 0] = torch.nan
    with pytest.raises(ValueError, match="y1.weights holds NaN"):
        model.from_torch(module)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (lambda: torch.zeros(1, 3, 9, 9), "with 1 channels; got"),
        (lambda: torch.zeros(9, 9), r"expected shape \(batch, channels, height, width\)"),
        (lambda: torch.zeros(1, 1, 7, 9), "smaller than the model's 8 x 8"),
        (lambda: torch.zeros(1, 1, 9, 9, dtype=torch.uint8), "expected floats"),
    ],
)
def test_bad_images(model, images, message):
    with pytest.raises(ValueError, match=message):
        model.to_torch()(images())


def test_the_probes_take_our_own_modules(model):
    by_module, by_model = (
        analysis.tuning_curves(*arguments, **options).orientation_curves
        for arguments, options in (([model.to_torch(2)], {}), ([model], {"layer": 2}))
    )
    assert_allclose(by_module, by_model, atol=1e-2)


def test_the_probes_take_any_network_and_leave_it_as_it_was():
    nn, (rows, columns) = torch.nn, np.indices((9, 9)) - 4
    window = np.exp(-(rows**2 + columns**2) / 8)
    network = nn.Sequential(
        nn.Conv2d(3, 2, 9), nn.ReLU(inplace=True), nn.Dropout(0.9), nn.BatchNorm2d(2)
    ).double()
    filters = [window * np.sin(1.2 * along) for along in (rows, columns)]
    network[0].weight.detach()[:] = torch.tensor(np.array(filters))[:, None]
    network[0].bias.detach().zero_()
    network[1].eval()

    found = analysis.compare_to_cortex(network, shape=(15, 15, 3), layer=["1", "3"])
    assert len(found.baselines["random_twin"].units) == 4
    assert_allclose(found.properties["preferred_orientation"].values, [0, 90, 0, 90], atol=1)
    assert (found.properties["f1_f0"].values > 1.4).all()
    fields = analysis.receptive_fields(network, shape=(15, 15, 3), layer="0", n_orientations=4)
    assert fields[0].inhibition.max() > 0  # which the rectifier would have overwritten
    assert [part.training for part in network] == [True, False, True, True]
    assert network[3].num_batches_tracked == 0
    with pytest.raises(ValueError, match="give the shape"):
        analysis.tuning_curves(network)
    with pytest.raises(ValueError, match=r"names a submodule \('0', '1', '2', '3'\); got 2"):
        analysis.tuning_curves(network, shape=(15, 15, 3), layer=2)


def test_pytorch_is_imported_only_when_it_is_asked_for():
    script = """import sys, natimg
prior = natimg.pretrained("denoiser")
natimg.analysis.tuning_curves(lambda images: images[:, 0], shape=(4, 4))
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    prior.to_torch()
except ModuleNotFoundError as error:
    print(error)"""
    assert 'pip install ".[torch]"' in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )
