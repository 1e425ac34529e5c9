import os
import pickle
import struct
import zlib

import h5py
import imagecodecs
import netpbmfile
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from natimg import load_images, read_image

LUMA = np.array([0.299, 0.587, 0.114])
RAMP = np.linspace(0, 65535, 600).reshape(20, 30).astype(np.uint16)
GRAY = (RAMP >> 8).astype(np.uint8)
COLOR = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
STACK = np.random.default_rng(1).standard_normal((5, 20, 30)).astype(np.float32)


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm", "A.PNG"])
def test_sixteen_bit_ramp(tmp_path, name):
    if name == "a.pgm":  # Pillow 10 cannot write it
        netpbmfile.imwrite(tmp_path / name, RAMP, maxval=65535)
    else:
        Image.fromarray(RAMP).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == np.float32
    assert_allclose(image, RAMP / 65535, atol=1e-7)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm", "a.bmp"])
def test_eight_bits(tmp_path, name):
    Image.fromarray(GRAY).save(tmp_path / name)
    assert_allclose(read_image(tmp_path / name), GRAY / 255, atol=1e-7)


def test_low_byte_of_sixteen_bit_color(tmp_path):
    pixels = 0x4000 + COLOR.astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "b.tif", pixels, photometric="rgb")
    tifffile.imwrite(
        tmp_path / "c.tif", np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate"
    )
    for image in load_images(tmp_path):
        assert_allclose(image, pixels @ LUMA / 65535, atol=1e-7)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_tiff_byte_orders_pages_and_floats(tmp_path, order, compression):
    tifffile.imwrite(tmp_path / "a.tif", RAMP, byteorder=order, compression=compression)
    assert_allclose(read_image(tmp_path / "a.tif"), RAMP / 65535, atol=1e-7)
    with tifffile.TiffWriter(tmp_path / "b.tif", byteorder=order) as file:
        file.write(STACK, compression=compression)
        file.write(GRAY[::4, ::4], subfiletype=1)
        file.write(STACK[0].T)
    *pages, last = load_images(tmp_path / "b.tif")
    assert_array_equal(pages, STACK)
    assert_array_equal(last, STACK[0].T)


def test_tiff_white_is_zero_and_twelve_bits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - GRAY, photometric="miniswhite")
    assert_allclose(read_image(tmp_path / "a.tif"), GRAY / 255, atol=1e-7)
    tifffile.imwrite(tmp_path / "b.tif", RAMP >> 4, bitspersample=12)
    assert_allclose(read_image(tmp_path / "b.tif"), (RAMP >> 4) / 4095, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "P.png",
        "P.tif",
        "P.bmp",
        "LA.png",
        "LA.tif",
        "RGBA.png",
        "RGBA.tif",
        "CMYK.tif",
        "CMYK.jpg",
        "1.png",
        "1.tif",
    ],
)
def test_luminance_that_a_viewer_shows(tmp_path, name):
    mode = name.partition(".")[0]
    picture = Image.fromarray(COLOR).convert(mode)
    if mode.endswith("A"):
        picture.putalpha(Image.fromarray(GRAY))
    picture.save(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        shown = Image.alpha_composite(Image.new("RGBA", saved.size, "white"), saved.convert("RGBA"))
    assert_allclose(
        read_image(tmp_path / name), np.asarray(shown)[..., :3] @ LUMA / 255, atol=0.005
    )


@pytest.mark.parametrize("orientation", range(9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_exif_orientation(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GRAY).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as saved:
        upright = np.asarray(ImageOps.exif_transpose(saved))
    assert upright.shape == ((30, 20) if orientation > 4 else (20, 30))
    assert_allclose(read_image(tmp_path / name), upright / 255, atol=1e-7)


def test_jpeg_with_the_wrong_extension(tmp_path):
    Image.fromarray(GRAY).save(tmp_path / "a.png", "JPEG", quality=100)
    assert_allclose(read_image(tmp_path / "a.png"), GRAY / 255, atol=0.02)


def test_one_stack_in_every_container(tmp_path):
    as_matlab = np.moveaxis(STACK, 0, 2)
    scipy.io.savemat(tmp_path / "v5.mat", {"IMAGES": as_matlab, "note": "text", "n": 5})
    save_v73(tmp_path / "v73.mat", IMAGES=as_matlab)
    np.save(tmp_path / "c.npy", STACK)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(STACK.astype(">f8")))
    np.savez_compressed(tmp_path / "a.npz", images=STACK, labels=np.arange(5))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("set/images", data=STACK, compression="gzip")
    for path in tmp_path.iterdir():
        assert_array_equal(list(load_images(path)), STACK, path.name)


def test_several_arrays_are_listed(tmp_path):
    np.savez(tmp_path / "a.npz", train=STACK, test=2 * STACK)
    scipy.io.savemat(tmp_path / "a.mat", {"train": STACK.T, "test": 2 * STACK.T})
    for name in ("a.npz", "a.mat"):
        with pytest.raises(ValueError, match=rf"{name}.*'train'.*'test'.*--key"):
            load_images(tmp_path / name, skip_corrupt=True)
    with pytest.raises(ValueError, match="no array 'other'"):
        load_images(tmp_path / "a.npz", key="other")
    assert_array_equal(list(load_images(tmp_path / "a.npz", key="test")), 2 * STACK)


def test_ambiguous_axes_are_listed(tmp_path, rng):
    cube = rng.random((16, 16, 40), np.float32)
    np.save(tmp_path / "a.npy", cube)
    with pytest.raises(ValueError, match="could be 'nhw' or 'hwn'.*--axes"):
        load_images(tmp_path / "a.npy")
    assert_array_equal(load_images(tmp_path / "a.npy", axes="hwn")[7], cube[..., 7])
    with pytest.raises(ValueError, match="do not fit"):
        load_images(tmp_path / "a.npy", axes="hw")
    assert_array_equal(load_images(cube.reshape(40, -1), axes="np")[1], cube.reshape(40, 16, 16)[1])


@pytest.mark.parametrize("shape", [(3, 40, 50), (40, 50, 31)])
def test_channels_are_not_taken_for_a_gray_stack(shape):
    with pytest.raises(ValueError, match="could be 'nhw' or .*--axes"):
        load_images(np.ones(shape), color=True)


def test_a_matrix_without_labels_is_not_cifar(tmp_path):
    np.savez(tmp_path / "a.npz", data=np.resize(GRAY, (20, 3072)))
    assert read_image(tmp_path / "a.npz").shape == (20, 3072)


def test_van_hateren(tmp_path, rng):
    pixels = rng.integers(0, 65536, (1024, 1536)).astype(">u2")
    pixels.tofile(tmp_path / "imk00001.IMC")
    assert_allclose(read_image(tmp_path / "imk00001.IMC"), pixels[:, 2:-2] / 65535, atol=1e-7)


def test_cifar_and_tiny_images(tmp_path, rng):
    planes = rng.integers(0, 256, (7, 3, 32, 32), np.uint8)
    rows, labels = planes.reshape(7, -1), np.ones((7, 1), np.uint8)
    np.hstack([labels, rows]).tofile(tmp_path / "data_batch_1.bin")
    np.hstack([labels, labels, rows]).tofile(tmp_path / "train.bin")
    planes.swapaxes(2, 3).tofile(tmp_path / "tiny_images.bin")
    scipy.io.savemat(tmp_path / "data_batch_1.mat", {"data": rows, "labels": labels})
    for protocol in (2, 4, 5):
        batch = {b"data": np.asfortranarray(rows) if protocol == 4 else rows, b"labels": [1] * 7}
        (tmp_path / f"data_batch_{protocol}").write_bytes(pickle.dumps(batch, protocol))
    for path in tmp_path.iterdir():
        assert_allclose(list(load_images(path)), np.moveaxis(planes, 1, 3) @ LUMA / 255, atol=1e-6)


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({b"data": Trap()}))
    np.save(tmp_path / "a.npy", np.array([[Trap()] * 2] * 2))
    for name in ("data_batch_1", "a.npy"):
        with pytest.raises(ValueError, match=name):
            load_images(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_luminance_options():
    assert_allclose(load_images(GRAY, luminance="srgb")[0][GRAY == 128], 0.21586, atol=1e-5)
    logs = [load_images(GRAY * scale, luminance="log")[0] for scale in (1, 1.0)]
    assert GRAY.min() == 0 and np.isfinite(logs).all()
    assert_allclose(logs[0][GRAY > 0], np.log(GRAY[GRAY > 0] / 255), atol=1e-6)
    assert_allclose(logs[1] - logs[0], np.log(255), atol=1e-5)
    with pytest.raises(ValueError, match="negative values"):
        load_images(STACK, luminance="log")


def test_folders_as_people_keep_them(tmp_path, model):
    (tmp_path / "été 2020" / "deep").mkdir(parents=True)
    Image.fromarray(GRAY).save(tmp_path / "été 2020" / "my café.PNG")
    Image.fromarray(RAMP.T.copy()).save(tmp_path / "été 2020" / "deep" / "b.TIF")
    for stray in (".DS_Store", "._my café.PNG", "Thumbs.db", "notes.txt", "README"):
        (tmp_path / stray).write_bytes(b"junk")
    (tmp_path / "loop").symlink_to(tmp_path)
    model.save(tmp_path / "model.npz")
    assert [image.shape for image in load_images(tmp_path)] == [(30, 20), (20, 30)]


@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "tif", "bmp", "pgm", "npy", "npz", "mat", "h5", "iml"]
)
@pytest.mark.parametrize("share", [0, 0.6])
def test_truncated_files_are_named_or_skipped(tmp_path, rng, suffix, share):
    pixels, path = rng.integers(0, 256, (90, 120), np.uint8), tmp_path / f"broken.{suffix}"
    writers = {
        "npy": lambda: np.save(path, pixels),
        "npz": lambda: np.savez(path, pixels),
        "mat": lambda: scipy.io.savemat(path, {"a": pixels}),
        "h5": lambda: save_v73(path, a=pixels),
        "iml": lambda: path.write_bytes(bytes(3145728)),
        "tif": lambda: tifffile.imwrite(path, np.array([pixels] * 5), compression="zlib"),
    }
    writers.get(suffix, lambda: Image.fromarray(pixels).save(path))()
    os.truncate(path, int(share * path.stat().st_size))
    Image.fromarray(GRAY).save(tmp_path / "good.png")
    with pytest.raises(ValueError, match=f"cannot read .*broken.{suffix}"):
        load_images(tmp_path)
    with pytest.warns(UserWarning, match=f"skipped 1 .*broken.{suffix}"):
        assert len(load_images(tmp_path, skip_corrupt=True)) == 1


def test_missing_empty_and_not_finite(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_images(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="has no image files"):
        load_images(tmp_path)
    np.save(tmp_path / "a.npy", np.where(STACK > 2, np.nan, STACK))
    with pytest.raises(ValueError, match="a.npy.*NaN"):
        load_images(tmp_path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(imagecodecs.png_encode(GRAY))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ValueError, match="a.png.*pixels"):
        read_image(tmp_path / "a.png")


def test_real_samples(real_data):
    exif = [read_image(real_data / f"formats/exif/Landscape_{n}.jpg") for n in (0, 1, 6)]
    assert max(np.abs(image - exif[1]).mean() for image in exif) < 0.02
    for path in (real_data / "formats/pngsuite").glob("*.png"):
        image = read_image(path)
        assert image.shape == (32, 32) and 0 <= image.min() < image.max() <= 1 + 1e-6
    assert all(len(np.unique(i)) > 1000 for i in load_images(real_data / "formats/rgb16"))
    for image in load_images(real_data / "vanhateren", luminance="log"):
        assert np.corrcoef(image[1:].ravel(), image[:-1].ravel())[0, 1] > 0.8
