"""What a file's copy keeps of it, and what it must not. The pixels are left as they were read."""

from pathlib import Path

import h5py
import netpbmfile
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from natimg import read_image
from natimg._base.files import Outputs
from natimg._data.filetypes.enlarging import enlarged_notes
from natimg._data.filetypes.writing import check_format, write_images
from natimg._data.loading import read_stored
from natimg._data.stack import Frames
from test_formats import COLOUR, GREY, LUMA, RAMP

FOUR_BANDS = np.dstack([COLOUR, GREY])


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(name):
    return read_stored(Path(name))[0]


def copy(source, target, change=lambda frames: frames):
    stacks = [change(frames) for frames in stored(source)]
    check_format(Path(target), stacks)
    with Outputs() as outputs:
        write_images(Path(target), stacks, outputs)


def plus_a_quarter(frames):
    return frames._replace(pixels=frames.pixels + np.float32(0.25))


def tripled(frames):
    pixels = frames.pixels.repeat(3, axis=1).repeat(3, axis=2)
    return Frames(pixels, frames.bands, enlarged_notes(frames, 3))


def values_in(name):
    """As another program reads them."""
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            return file["image"][:]
    if name.endswith(".npz"):
        with np.load(name) as archive:
            return archive["image"]
    if name.endswith(".mat"):
        return scipy.io.loadmat(name)["image"]
    return np.load(name) if name.endswith(".npy") else tifffile.imread(name)


@pytest.mark.parametrize("count", [2, 4])
def test_a_further_band_never_becomes_alpha(count):
    pixels = FOUR_BANDS[..., :count]
    tifffile.imwrite("a.tif", pixels, planarconfig="contig", extrasamples=["unspecified"])
    for name in ("b.tif", "b.pam"):
        copy("a.tif", name)
        ((found, bands, _),) = stored(name)
        assert bands.alpha is None and bands.further == [count - 1]
        assert_array_equal(found[0], pixels)
    for name in ("b.png", "b.jpg"):
        with pytest.raises(ValueError, match="none of them alpha: use .tif or .npy"):
            copy("a.tif", name)


def test_the_fourth_channel_of_an_array_hides_nothing():
    np.save("a.npy", FOUR_BANDS)
    with pytest.warns(UserWarning, match="1 band"):
        assert_allclose(read_image("a.npy"), COLOUR @ LUMA / 255, atol=1e-6)


@pytest.mark.parametrize("name", ["b.png", "b.tif", "b.pam"])
def test_declared_alpha_stays_alpha(name):
    Image.fromarray(FOUR_BANDS).save("a.png")
    copy("a.png", name)
    assert stored(name)[0].bands.alpha == 3


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {}]
)
@pytest.mark.parametrize(
    ("axes", "shape", "channels"),
    [("CYX", (2,), (0, 1)), ("TZCYX", (2, 1, 2), (0, 1, 0, 1)), ("ZYX", (2,), ())],
)
def test_the_channel_of_each_frame(options, axes, shape, channels):
    tifffile.imwrite("a.tif", np.tile(GREY, (*shape, 1, 1)), metadata={"axes": axes}, **options)
    assert stored("a.tif")[0].notes.frame_channels == channels


def test_channels_that_come_before_depth():
    tifffile.imwrite("a.ome.tif", np.tile(GREY, (2, 2, 1, 1)), metadata={"axes": "CZYX"})
    assert stored("a.ome.tif")[0].notes.frame_channels == (0, 0, 1, 1)


@pytest.mark.parametrize("name", ["b.tif", "b.npy", "b.npz", "b.mat", "b.h5"])
@pytest.mark.parametrize("source", ["4095.pgm", "1000.pgm", "negative.tif", "table.tif"])
def test_values_keep_their_units(source, name):
    values = GREY if source == "table.tif" else RAMP // 66
    if source == "negative.tif":
        tifffile.imwrite(source, values, photometric="miniswhite", bitspersample=12)
    elif source == "table.tif":
        table = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
        tifffile.imwrite(source, values, imagej=True, colormap=table)
    else:
        netpbmfile.imwrite(source, values, maxval=int(source[:4]))
    copy(source, name)
    assert_array_equal(values_in(name), values)
    copy(source, name, plus_a_quarter)
    assert_array_equal(values_in(name), values + 0.25)


@pytest.mark.parametrize("name", ["b.png", "b.jpg", "b.pgm", "b.bmp"])
def test_a_picture_format_refuses_floats(name):
    Image.fromarray(GREY).save("a.png")
    with pytest.raises(ValueError, match="float32: use .tif or .npy"):
        copy("a.png", name, plus_a_quarter)


def test_ome_states_the_new_type():
    tifffile.imwrite("a.ome.tif", RAMP)
    copy("a.ome.tif", "b.ome.tif", plus_a_quarter)
    assert 'Type="float"' in tifffile.tiffcomment("b.ome.tif")
    assert_array_equal(tifffile.imread("b.ome.tif"), RAMP + 0.25)
