"""The probes find a PyTorch module's units, however it lays out its outputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from natimg import analysis
from natimg.analysis._subject import as_subject

torch = pytest.importorskip("torch")
nn = torch.nn
SHAPE = 12, 12
MIDDLE = 2  # of the maps of `convolution`


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


ONE_SIZE = Apply(lambda x: x.reshape(len(x), 1, *SHAPE))  # so the maps can only be shifted


@pytest.fixture
def convolution():
    """Its maps have as many channels as rows and columns: four."""
    torch.manual_seed(0)
    return nn.Conv2d(1, 4, 5, stride=2).requires_grad_(False)


@pytest.fixture
def images(rng):
    return rng.uniform(-1, 1, (7, *SHAPE)).astype(np.float32)


@pytest.fixture
def maps(convolution, images):
    return convolution(torch.tensor(images)[:, None]).numpy()


def units(module, images, layer=None):
    return as_subject(module, images.shape[1:], layer)(images)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x.permute(0, 2, 3, 1),
        lambda x: x.transpose(1, 3),
        lambda x: x.permute(2, 3, 0, 1),
        lambda x: (x,),
        lambda x: (x.permute(0, 2, 3, 1), None),
        lambda x: {"maps": x, "loss": None},
        lambda x: x[:, :, MIDDLE, None],
        lambda x: x[:, :, MIDDLE, None, MIDDLE, None],
        lambda x: x[:, :, MIDDLE, MIDDLE].squeeze(),
    ],
)
@pytest.mark.parametrize("before", [nn.Identity(), ONE_SIZE])
def test_the_units_are_the_channels(convolution, images, maps, arrange, before):
    network = nn.Sequential(before, convolution, Apply(arrange))
    for layer, n in ((None, 7), ("2", 4), ("2", 1)):
        assert_allclose(units(network, images[:n], layer), maps[:n, :, MIDDLE, MIDDLE], atol=1e-5)


def test_maps_of_one_channel(convolution, images, maps):
    network = nn.Sequential(ONE_SIZE, convolution, Apply(lambda x: x[:, 0, :, :, None]))
    assert_allclose(units(network, images), maps[:, :1, MIDDLE, MIDDLE], atol=1e-5)


def test_maps_that_do_not_move_by_one_place(images):
    decoder = nn.ConvTranspose2d(1, 3, 4, stride=2).requires_grad_(False)
    expected = decoder(torch.tensor(images)[:, None])[:, :, 13, 13]
    assert_allclose(units(decoder, images), expected, atol=1e-5)


def test_maps_of_video_with_the_channels_last(rng):
    network = nn.Sequential(nn.Conv3d(1, 3, 3), Apply(lambda x: x.movedim(1, -1)))
    clips = rng.uniform(-1, 1, (4, 5, 8, 8)).astype(np.float32)
    expected = network(torch.tensor(clips)[:, None]).detach()[:, 1, 3, 3]
    assert_allclose(units(network, clips), expected, atol=1e-5)


def test_channels_that_are_shifted_copies_of_each_other():
    """A bank of phases moves along its channels nearly as it does along its columns."""
    bank = nn.Conv2d(1, 8, 9, bias=False).requires_grad_(False)
    rows, columns = np.indices((9, 9)) - 4
    waves = np.cos(np.pi / 4 * (columns - np.arange(8)[:, None, None]))
    bank.weight[:, 0] = torch.tensor(np.exp(-(rows**2 + columns**2) / 18) * waves)
    network = nn.Sequential(ONE_SIZE, bank, Apply(lambda x: x.movedim(1, -1)))
    tuning = analysis.tuning_curves(network, shape=SHAPE)
    assert_allclose(tuning.best_orientation, [90] * 8)


@pytest.mark.parametrize("n_tokens", [2, 7, 16])
def test_tokens_before_the_batch(convolution, images, maps, n_tokens):
    tokens = Apply(lambda x: x.flatten(2)[..., :n_tokens].permute(2, 0, 1))
    expected = maps.reshape(7, 4, -1)[..., :n_tokens].swapaxes(1, 2).reshape(7, -1)
    assert_allclose(units(nn.Sequential(convolution, tokens), images), expected, atol=1e-5)


def test_attention_gives_its_output_and_not_its_weights(convolution, images):
    network = Apply(lambda x: network.attention(*[convolution(x).flatten(2).movedim(2, 0)] * 3)[0])
    network.attention = nn.MultiheadAttention(4, 2)
    assert_allclose(units(network, images, "attention"), units(network, images))


def test_a_module_that_runs_twice_gives_both_calls_units(convolution, images, maps):
    twice = Apply(lambda x: twice.relu(twice.relu(x).sub_(0.2)))
    twice.relu = nn.ReLU(inplace=True)
    network = nn.Sequential(convolution, twice)
    middle = maps[:, :, MIDDLE, MIDDLE]
    expected = np.maximum(np.hstack([middle, middle - 0.2]), 0)
    exported = torch.export.export(network, (torch.zeros(3, 1, *SHAPE),))
    for module in (network, exported):
        assert_allclose(units(module, images, "1.relu"), expected, atol=1e-5)


def test_an_output_in_a_tuple_is_kept_from_work_in_place(convolution, images, maps):
    network = nn.Sequential(convolution, Apply(lambda x: (x, None)), Apply(lambda x: x[0].zero_()))
    assert_allclose(units(network, images, "1"), maps[:, :, MIDDLE, MIDDLE], atol=1e-5)


def test_a_module_with_noise_of_its_own(convolution, images, maps):
    network = nn.Sequential(convolution, Apply(lambda x: x + 0.01 * torch.randn_like(x)))
    state = torch.get_rng_state()
    as_subject(convolution, SHAPE)
    assert torch.equal(torch.get_rng_state(), state)
    assert_allclose(units(network, images), maps[:, :, MIDDLE, MIDDLE], atol=0.05)


@pytest.mark.parametrize("batch", [1, "up to 5", "any"])
def test_exported_modules(convolution, images, maps, batch):
    last = Apply(lambda x: x.permute(0, 2, 3, 1))
    network = nn.Sequential(convolution, nn.ReLU(inplace=True), nn.Dropout(), last).eval()
    if isinstance(batch, int):
        example, dynamic = torch.zeros(batch, 1, *SHAPE), None
    else:
        size = torch.export.Dim("n", max=None if batch == "any" else 5)
        example, dynamic = torch.zeros(2, 1, *SHAPE), [{0: size}]
    program = torch.export.export(network, (example,), dynamic_shapes=dynamic)
    middle = maps[:, :, MIDDLE, MIDDLE]
    for module in (program, program.module(), nn.Sequential(program.module())):
        assert_allclose(units(module, images), np.maximum(middle, 0), atol=1e-5)
    assert_allclose(units(program.module(), images, "0"), middle, atol=1e-5)
    with pytest.raises(ValueError, match=r"exported for images of shape \(1, 12, 12\)"):
        units(program, images[:, 1:])


def test_an_export_in_training_mode_is_refused(convolution, images):
    for layer in (nn.Dropout(), nn.BatchNorm2d(4)):
        network = nn.Sequential(convolution, layer)
        program = torch.export.export(network, (torch.zeros(2, 1, *SHAPE),))
        with pytest.raises(ValueError, match="exported in training mode"):
            units(program, images)


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda x: (x, 2 * x), "gave a tuple with 2"),
        (lambda x: x.flatten(0, 1), "holds the 2 images"),
        (lambda x: x - x.mean(dim=0), "depend on the others"),
        (lambda x: x.flatten(1)[:, torch.arange(64) ** 3 % 59].view_as(x), "holds the channels"),
    ],
)
def test_what_stays_ambiguous_is_refused(convolution, images, arrange, cause):
    with pytest.raises(ValueError, match=cause):
        units(nn.Sequential(ONE_SIZE, convolution, Apply(arrange)), images)
