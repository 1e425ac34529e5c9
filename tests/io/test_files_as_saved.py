"""Files as other programs really write them."""

import csv
import io
import os
import struct
import subprocess
import sys

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin
from test_formats import COLOR, GRAY, LUMA, RAMP, STACK, save_v73

from natimg import PatchStream, load_images, read_image
from natimg._data.patches import READING
from natimg._train.migration import as_read_before

FRAMES = np.array([np.roll(GRAY, 3 * number, 0) for number in range(5)])


@pytest.mark.parametrize("byteorder", "<>")
def test_an_imagej_stack_with_one_directory(tmp_path, byteorder):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK, imagej=True, truncate=True, byteorder=byteorder)
    assert_array_equal(list(load_images(path)), STACK)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ValueError, match="cut short"):
        load_images(path)


def test_a_tiff_mask_page_is_no_picture(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(GRAY)
        file.write(GRAY > 99, subfiletype=4, photometric="mask")
    assert_allclose(read_image(tmp_path / "a.tif"), GRAY / 255, atol=1e-7)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_ycbcr_tiff(tmp_path, orientation, compression):
    options = {"compression": compression, "extratags": [(274, "H", 1, orientation, True)]}
    ycbcr = np.asarray(Image.fromarray(COLOR).convert("YCbCr"))
    tifffile.imwrite(tmp_path / "a.tif", ycbcr, photometric="ycbcr", subsampling=(1, 1), **options)
    tifffile.imwrite(tmp_path / "b.tif", COLOR, **options)
    assert_allclose(*load_images(tmp_path), atol=0.01)


def test_a_fourth_sample_is_alpha_only_if_the_tiff_says_so(tmp_path):
    content = io.BytesIO()
    tifffile.imwrite(content, np.dstack([COLOR, GRAY]), extrasamples=["unassalpha"])
    (tmp_path / "a.tif").write_bytes(content.getvalue())
    extra_samples, unknown_tag = struct.pack("<HH", 338, 3), struct.pack("<HH", 65000, 3)
    (tmp_path / "b.tif").write_bytes(content.getvalue().replace(extra_samples, unknown_tag, 1))
    assert (
        not tifffile.TiffFile(io.BytesIO((tmp_path / "b.tif").read_bytes())).pages[0].extrasamples
    )
    assert read_image(tmp_path / "a.tif", color=True).shape == COLOR.shape
    assert_allclose(read_image(tmp_path / "b.tif", color=True) * 255, np.dstack([COLOR, GRAY]))


def test_bands_that_are_left_out_are_told(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK, photometric="minisblack", planarconfig="separate")
    with pytest.warns(UserWarning, match="4 band.*--axes hwn"):
        assert_array_equal(read_image(path), STACK[0])
    assert_array_equal(list(load_images(path, axes="hwn")), STACK)


def netpbm(kind, pixels, maximum, between=b"\n"):
    height, width = pixels.shape[:2]
    header = between.join([kind, b"# a comment", b"%d %d" % (width, height), b"%d" % maximum, b""])
    return header + pixels.astype(">u2" if maximum > 255 else "u1").tobytes()


def test_netpbm_depths(tmp_path):
    deep = 0x4000 + COLOR.astype(np.uint16)
    text = b"P2 30 20 255\n" + b" ".join(b"%d" % value for value in GRAY.flat)
    bits = b"P4 30 20\n" + np.packbits(GRAY > 99, axis=1).tobytes()
    for content, expected in [
        (netpbm(b"P6", deep, 65535), deep @ LUMA / 65535),
        (netpbm(b"P5", RAMP >> 4, 4095), (RAMP >> 4) / 4095),
        (netpbm(b"P5", GRAY // 4, 63), GRAY // 4 / 63),
        (netpbm(b"P5", GRAY, 255, b"\r\n"), GRAY / 255),
        (netpbm(b"P5", GRAY, 255) + b"\n", GRAY / 255),
        (text, GRAY / 255),
        (bits, GRAY <= 99),
    ]:
        (tmp_path / "a.pnm").write_bytes(content)
        assert_allclose(read_image(tmp_path / "a.pnm"), expected, atol=1e-7)


def test_several_images_in_one_pgm(tmp_path):
    images = [*FRAMES[:2], GRAY.T]
    (tmp_path / "a.pgm").write_bytes(b"".join(netpbm(b"P5", image, 255) for image in images))
    found = load_images(tmp_path / "a.pgm")
    assert len(found) == 3
    for image, expected in zip(found, images):
        assert_allclose(image, expected / 255, atol=1e-7)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("stand_in", [False, True])
def test_animated_png(tmp_path, mode, stand_in):
    frames = np.repeat(GRAY[None], 4, axis=0)
    for number, frame in enumerate(frames):
        frame[3 * number : 3 * number + 2, 5:9] = 255  # so that only a part of each is stored
    first, *rest = (Image.fromarray(frame).convert(mode) for frame in frames)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, default_image=stand_in)
    assert_allclose(list(load_images(tmp_path / "a.png")), frames[int(stand_in) :] / 255, atol=1e-6)


def test_a_png_is_decoded_once(tmp_path, monkeypatch):
    Image.fromarray(GRAY).save(tmp_path / "a.png")
    decodings = []
    for owner, name in ((imagecodecs, "png_decode"), (PngImagePlugin.PngImageFile, "load")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda x, real=real: decodings.append(x) or real(x))
    read_image(tmp_path / "a.png")
    assert len(decodings) == 1


def test_logical_arrays_are_zero_or_one(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"mask": GRAY > 99})
    save_v73(tmp_path / "b.mat", mask=np.uint8(GRAY > 99), names=np.full((4, 9), 65, np.uint16))
    with h5py.File(tmp_path / "b.mat", "r+") as file:
        file["mask"].attrs["MATLAB_class"] = np.bytes_("logical")
        file["names"].attrs["MATLAB_class"] = np.bytes_("char")
    assert_array_equal(list(load_images(tmp_path)), [GRAY > 99] * 2)


def matlab_object(name, kind):
    """A string or a table, as MATLAB saves it: a reference into data that only MATLAB reads."""

    def element(code, data):
        return struct.pack("<II", code, len(data)) + data + bytes(-len(data) % 8)

    def matrix(matlab_class, *parts):
        return element(14, element(6, struct.pack("<II", matlab_class, 0)) + b"".join(parts))

    numbers = element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))
    reference = matrix(13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), numbers)
    return matrix(17, element(1, name), element(1, b"MCOS"), element(1, kind), reference)


def test_a_matlab_file_that_also_holds_objects(tmp_path):
    content = io.BytesIO()
    scipy.io.savemat(content, {"image": STACK[0]})
    header, image = content.getvalue()[:128], content.getvalue()[128:]
    objects = matlab_object(b"title", b"string"), matlab_object(b"trials", b"table")
    (tmp_path / "a.mat").write_bytes(header + objects[0] + image + objects[1])
    assert_array_equal(read_image(tmp_path / "a.mat"), STACK[0])


def test_hdf5_links(tmp_path):
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    layout[:] = h5py.VirtualSource("data.h5", "frames", STACK.shape)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["frames"] = STACK
        file["alias"], file["loop"] = h5py.SoftLink("/frames"), h5py.SoftLink("/")
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["entry/images"] = h5py.ExternalLink("data.h5", "frames")
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("images", layout)
    for name in ("data.h5", "linked.h5", "virtual.h5"):
        assert_array_equal(list(load_images(tmp_path / name)), STACK)
    (tmp_path / "data.h5").unlink()
    for name in ("linked.h5", "virtual.h5"):
        with pytest.raises(ValueError, match="data.h5, which is not there"):
            load_images(tmp_path / name)


def test_records_are_known_by_name_or_key_alone(tmp_path, photos):
    crops = np.array([photos[0][at : at + 96, 200:296] for at in range(0, 400, 50)])
    by_columns = np.array([[crop.T] * 3 for crop in crops]).tobytes()
    for name in ("train_X.bin", "renamed.bin"):
        (tmp_path / name).write_bytes(by_columns)
    assert_allclose(list(load_images(tmp_path / "train_X.bin")), crops / 255, atol=1e-6)
    assert_allclose(
        list(load_images(tmp_path / "renamed.bin", key="stl10")), crops / 255, atol=1e-6
    )
    (tmp_path / "zeros.bin").write_bytes(bytes(3073 * 5))
    for name in ("renamed.bin", "zeros.bin"):
        with pytest.raises(ValueError, match="say which with key= or --key"):
            load_images(tmp_path / name, skip_corrupt=True)
    with pytest.raises(ValueError, match="not whole records of cifar100"):
        load_images(tmp_path / "zeros.bin", key="cifar100")
    (tmp_path / "other.bin").write_bytes(b"no records")
    with pytest.warns(UserWarning, match="skipped 1 .*other.bin"):
        load_images([tmp_path / "train_X.bin", tmp_path / "other.bin"], skip_corrupt=True)


def test_other_suffixes_and_wrong_ones(tmp_path):
    formats = {"a.jfif": "JPEG", "b.jpe": "JPEG", "c.pnm": "PPM", "d.tif": "PNG", "e.png": "TIFF"}
    for name, kind in formats.items():
        Image.fromarray(GRAY).save(
            tmp_path / name, kind, **({"quality": 100} if "j" in name else {})
        )
    assert_allclose(list(load_images(tmp_path)), [GRAY / 255] * 5, atol=0.02)


def test_pictures_that_cannot_be_read_are_counted(tmp_path):
    for name in ("a.heif", "b.jxl", "c.CR3", "d.arw", "e.arw"):
        (tmp_path / name).write_bytes(b"a picture")
    advice = "5 picture.*2 .arw: develop.*1 .cr3: develop.*1 .heif: convert.*1 .jxl: convert"
    with pytest.raises(ValueError, match=advice):
        load_images(tmp_path)
    with pytest.raises(ValueError, match="develop to 16-bit TIFF"):
        load_images(tmp_path / "d.arw")
    Image.fromarray(GRAY).save(tmp_path / "f.png")
    with pytest.warns(UserWarning, match=advice):
        load_images(tmp_path)


def test_natural_order_and_the_source_of_each_row(command, model, model_file, tmp_path):
    (tmp_path / "film").mkdir()
    Image.fromarray(FRAMES[0]).save("film/frame2.png")
    tifffile.imwrite("film/frame10, é.tif", FRAMES[1:3])
    images = load_images("film")
    assert_allclose(list(images), FRAMES[:3] / 255, atol=1e-7)
    assert images.source(2) == (tmp_path / "film/frame10, é.tif", 1)

    command(f"transform {model_file} film --out y.npy --sources rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    tiles = [
        load_images(row["file"])[int(row["frame"])][int(row["row"]) :, int(row["column"]) :][:8, :8]
        for row in rows
    ]
    assert_array_equal(np.load("y.npy"), model.transform(tiles))


def test_the_decoders_are_quiet(tmp_path):
    Image.new("1", (10_000, 9_000)).save(tmp_path / "large.bmp")
    tifffile.imwrite(tmp_path / "odd.tif", GRAY, extratags=[(42113, "s", 0, "none", True)])
    Image.fromarray(GRAY).save(tmp_path / "profile.png", icc_profile=b"too short")
    script = "import natimg, PIL.Image as P; n = P.MAX_IMAGE_PIXELS; natimg.load_images('.');"
    script += "assert P.MAX_IMAGE_PIXELS == n"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")


def test_gif_and_webp_under_any_name(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    for name, kind in {"a.gif": "GIF", "b.jpg": "GIF", "c.webp": "WEBP", "d.png": "WEBP"}.items():
        first.save(tmp_path / name, kind, save_all=True, append_images=rest, lossless=True)
    (tmp_path / "labels.csv").write_text("1,2\n3,5\n")
    assert_allclose(list(load_images(tmp_path)), np.tile(FRAMES, (4, 1, 1)) / 255, atol=1e-6)
    assert len(load_images((tmp_path / "a.gif").rename(tmp_path / "download"))) == len(FRAMES)


def test_an_earlier_checkpoint_goes_on_with_the_frames_that_it_had(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    for name in ("a.gif", "b.jpg"):
        first.save(tmp_path / name, "GIF", save_all=True, append_images=rest)
    stream = as_read_before(PatchStream(tmp_path, 50, 4, rng=0), {READING: 2})
    assert_allclose(stream[:], PatchStream(FRAMES[0], 50, 4, rng=0)[:], atol=1e-6)


def test_a_jpeg_with_a_preview_is_one_picture(tmp_path):
    picture = Image.fromarray(GRAY)
    picture.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture.reduce(2)])
    assert read_image(tmp_path / "a.jpg").shape == GRAY.shape


@pytest.mark.parametrize("compressed", [False, True])
def test_a_png_with_much_text(tmp_path, compressed):
    text = PngImagePlugin.PngInfo()
    text.add_text("workflow", "a" * 9_000_000, zip=compressed)
    Image.fromarray(GRAY).save(tmp_path / "a.png", pnginfo=text)
    assert_allclose(read_image(tmp_path / "a.png"), GRAY / 255, atol=1e-7)


def save_with_hidden(path, color):
    """A picture whose darker half is fully transparent, and has that value there."""
    visible = GRAY > 127
    values, alpha = np.where(visible, GRAY, np.uint8(color)), visible * np.uint8(255)
    kind = path.stem
    if kind == "bands":
        extras = ["unassalpha", "unspecified"]
        tifffile.imwrite(
            path, np.dstack([values, alpha, values]), **CONTIGUOUS, extrasamples=extras
        )
    elif kind == "float":
        pixels = np.dstack([np.where(visible, GRAY / 255, color or np.nan), visible])
        tifffile.imwrite(path, pixels, **CONTIGUOUS, extrasamples=["unassalpha"])
    elif kind.endswith("A"):
        picture = Image.fromarray(values).convert(kind)
        picture.putalpha(Image.fromarray(alpha))
        picture.save(path, lossless=True, exact=True)
    else:
        key = (color,) * 3 if kind == "RGB" else color
        Image.fromarray(values).convert(kind).save(path, transparency=key)


CONTIGUOUS = {"photometric": "minisblack", "planarconfig": "contig"}


@pytest.mark.filterwarnings("ignore:.*are gr[ae]y")
@pytest.mark.parametrize(
    "name",
    [
        "L.png",
        "P.png",
        "RGB.png",
        "LA.png",
        "P.gif",
        "RGBA.webp",
        "PA.tif",
        "bands.tif",
        "float.tif",
    ],
)
def test_hidden_color_never_shows(tmp_path, name):
    for color in (0, 90):
        save_with_hidden(tmp_path / name, color)
        image = read_image(tmp_path / name, color=True)
        for channel in np.moveaxis(image, -1, 0):
            assert_allclose(channel, np.where(GRAY > 127, GRAY / 255, 1), atol=0.005)
