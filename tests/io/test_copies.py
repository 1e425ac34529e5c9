"""What a file's copy keeps of it, and what it must not. The pixels are left as they were read."""

import re
from pathlib import Path

import h5py
import netpbmfile
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageSequence, JpegImagePlugin, PngImagePlugin
from test_formats import COLOR, GRAY, LUMA, RAMP, save_v73

from natimg import load_images, read_image
from natimg._data.loading import read_stored
from natimg._io.enlarging import enlarged_metadata
from natimg._io.image_stack import Frames
from natimg._io.writing import check_format, write_images
from natimg._utils.files import Outputs

FOUR_BANDS = np.dstack([COLOR, GRAY])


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
    return Frames(pixels, frames.bands, enlarged_metadata(frames, 3))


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
        assert_allclose(read_image("a.npy"), COLOR @ LUMA / 255, atol=1e-6)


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
    tifffile.imwrite("a.tif", np.tile(GRAY, (*shape, 1, 1)), metadata={"axes": axes}, **options)
    assert stored("a.tif")[0].metadata.frame_channels == channels


def test_channels_that_come_before_depth():
    tifffile.imwrite("a.ome.tif", np.tile(GRAY, (2, 2, 1, 1)), metadata={"axes": "CZYX"})
    assert stored("a.ome.tif")[0].metadata.frame_channels == (0, 0, 1, 1)


@pytest.mark.parametrize("name", ["b.tif", "b.npy", "b.npz", "b.mat", "b.h5"])
@pytest.mark.parametrize("source", ["4095.pgm", "1000.pgm", "negative.tif", "table.tif"])
def test_values_keep_their_units(source, name):
    values = GRAY if source == "table.tif" else RAMP // 66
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
    Image.fromarray(GRAY).save("a.png")
    with pytest.raises(ValueError, match="float32: use .tif or .npy"):
        copy("a.png", name, plus_a_quarter)


def test_ome_states_the_new_type():
    tifffile.imwrite("a.ome.tif", RAMP)
    copy("a.ome.tif", "b.ome.tif", plus_a_quarter)
    assert 'Type="float"' in tifffile.tiffcomment("b.ome.tif")
    assert_array_equal(tifffile.imread("b.ome.tif"), RAMP + 0.25)


# ---- A copy does not point at its source ----

OWN, OTHER = (f"urn:uuid:{digit * 8}-1111-1111-1111-111111111111" for digit in "12")


def save_ome(name, planes, images, uuid=OWN):
    root = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{uuid}">'
    xml = f'<?xml version="1.0" encoding="UTF-8"?>{root}{images}</OME>'
    tifffile.imwrite(
        name, planes, description=xml.encode(), metadata=None, photometric="minisblack"
    )


def ome_image(name, depth, channel_files):
    """Each channel's planes are in one file."""
    sizes = f'SizeX="30" SizeY="20" SizeZ="{depth}" SizeC="{len(channel_files)}" SizeT="1"'
    channels = blocks = planes = ""
    for number, (file, uuid) in enumerate(channel_files):
        channels += f'<Channel ID="Channel:{number}" Name="stain {number}" SamplesPerPixel="1"/>'
        link = f'<UUID FileName="{file}">{uuid}</UUID>'
        blocks += f'<TiffData FirstC="{number}" IFD="0" PlaneCount="{depth}">{link}</TiffData>'
        planes += f'<Plane TheC="{number}" TheZ="0" TheT="0" ExposureTime="{number + 1}"/>'
    return (
        f'<Image ID="Image:0" Name="{name}"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" {sizes} '
        f'Type="uint8" PhysicalSizeXUnit="µm">{channels}{blocks}{planes}</Pixels></Image>'
    )


@pytest.mark.parametrize("saved_as", ["raw.ome.tif", "renamed.ome.tif"])
def test_ome_names_no_source(saved_as):
    origin = f"<StructuredAnnotations><Value>D:/lab/{saved_as}</Value></StructuredAnnotations>"
    save_ome(saved_as, GRAY, ome_image(saved_as, 1, [("raw.ome.tif", OWN)]) + origin)
    copy(saved_as, "b.ome.tif", plus_a_quarter)
    xml = tifffile.tiffcomment("b.ome.tif")
    assert ".tif" not in xml and OWN not in xml and "µm" in xml
    assert_array_equal(tifffile.imread("b.ome.tif"), GRAY + 0.25)


def test_one_file_of_an_ome_set_stands_alone():
    planes = np.array([GRAY, GRAY[::-1]])
    images = ome_image("cells", 2, [("other.ome.tif", OTHER), ("raw.ome.tif", OWN)])
    images += ome_image("elsewhere", 2, [("other.ome.tif", OTHER)])
    save_ome("raw.ome.tif", planes, images)
    save_ome("other.ome.tif", planes // 2, images, OTHER)
    copy("raw.ome.tif", "b.ome.tif")
    with tifffile.TiffFile("b.ome.tif") as result:
        (series,) = result.series
        assert (series.kind, series.name, series.axes) == ("ome", "cells", "ZYX")
        assert_array_equal(series.asarray(), planes)
        found = re.findall(r'(?:Name|UUID|ExposureTime)="(.*?)"', result.ome_metadata)
        assert found == ["cells", "stain 1", "2"]


def test_ome_that_only_points_to_its_metadata():
    save_ome("a.ome.tif", GRAY, f'<BinaryOnly MetadataFile="a.companion.ome" UUID="{OTHER}"/>')
    copy("a.ome.tif", "b.tif")
    assert b"companion" not in Path("b.tif").read_bytes()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_exif_and_xmp_name_no_source(suffix):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    private = {
        ExifTags.Base.ImageUniqueID: "source's id",
        ExifTags.Base.MakerNote: b"source's preview",
    }
    exif[ExifTags.IFD.Exif] = {**private, ExifTags.Base.LensModel: "a lens"}
    text.add_itxt("XML:com.adobe.xmp", '<x xmpMM:InstanceID="source\'s id"/>')
    Image.fromarray(COLOR).save(f"a.{suffix}", exif=exif, pnginfo=text)
    copy(f"a.{suffix}", f"b.{suffix}")
    content = Path(f"b.{suffix}").read_bytes()
    assert b"a lens" in content and b"source's" not in content


# ---- An enlarged copy keeps its geometry ----


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(("raster_type", "shift"), [(1, 0), (2, 1)], ids=["area", "point"])
def test_geotiff_stays_in_its_place(byteorder, raster_type, shift):
    matrix = np.array([[30, 6, 0, 500], [3, -30, 0, 900], [0, 0, 0, 0], [0, 0, 0, 1.0]])
    tags = [
        (33550, "d", 3, (30, 30, 1), True),
        (33922, "d", 6, (2, 4, 0, 500, 900, 0), True),
        (34264, "d", 16, matrix.ravel().tolist(), True),
        (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type), True),
        (50844, "d", 92, list(range(92)), True),
    ]
    tifffile.imwrite("a.tif", GRAY, extratags=tags, byteorder=byteorder)
    copy("a.tif", "b.tif", tripled)
    with tifffile.TiffFile("b.tif") as result:
        found = {tag.code: tag.value for tag in result.pages[0].tags}
    assert found[33550] == (10, 10, 1)
    assert found[33922] == (6 + shift, 12 + shift, 0, 500, 900, 0)
    place = np.reshape(found[34264], (4, 4)) @ [6 + shift, 12 + shift, 0, 1]
    assert_allclose(place, matrix @ [2, 4, 0, 1])
    assert found[50844] == (0, 1, 7, 10, 4, 5, 6, 21, 24, *range(9, 92))


def test_imagej_keeps_its_origin():
    metadata = {"xorigin": 5, "yorigin": 2.5, "zorigin": 4}
    tifffile.imwrite("a.tif", GRAY, imagej=True, metadata=metadata)
    copy("a.tif", "b.tif", tripled)
    with tifffile.TiffFile("b.tif") as result:
        assert [result.imagej_metadata[name] for name in metadata] == [15, 7.5, 4]


@pytest.mark.parametrize("byteorder", "<>")
def test_imagej_drawings_are_kept_only_at_their_size(byteorder):
    drawings = {"ROI": b"Iout 1", "Overlays": [b"Iout 2", b"Iout 3"]}
    others = {"Info": "µm", "Labels": ["a", "b"], "Ranges": (0.0, 9.0, 1.0, 8.0)}
    planes, metadata = np.array([GRAY] * 2), drawings | others
    tifffile.imwrite("a.tif", planes, imagej=True, metadata=metadata, byteorder=byteorder)
    copy("a.tif", "same.tif")
    copy("a.tif", "larger.tif", tripled)
    for name, expected in {"same.tif": drawings | others, "larger.tif": others}.items():
        with tifffile.TiffFile(name) as result:
            assert result.pages[0].tags.valueof("IJMetadata") == expected


def test_ome_regions_are_kept_only_at_their_size():
    image = ome_image("cells", 1, [("a.ome.tif", OWN)])
    image = image.replace("</Image>", '<ROIRef ID="ROI:0"/></Image>')
    region = '<ROI ID="ROI:0"><Union><Point ID="Shape:0" X="4" Y="5"/></Union></ROI>'
    save_ome("a.ome.tif", GRAY, image + region)
    copy("a.ome.tif", "same.ome.tif")
    copy("a.ome.tif", "larger.ome.tif", tripled)
    assert 'X="4"' in tifffile.tiffcomment("same.ome.tif")
    xml = tifffile.tiffcomment("larger.ome.tif")
    assert "ROI" not in xml and 'SizeX="90" SizeY="60"' in xml


@pytest.mark.parametrize("pixels", [GRAY, COLOR, np.array([GRAY] * 2)])
def test_hdf5_keeps_its_element_size(pixels):
    with h5py.File("a.h5", "w") as file:
        file["image"] = pixels
        file["image"].attrs.update(element_size_um=[2, 6, 3], reference=file["image"].ref)
    copy("a.h5", "b.h5", tripled)
    with h5py.File("b.h5") as file:
        assert list(file["image"].attrs) == ["element_size_um"]
        assert list(file["image"].attrs["element_size_um"]) == [2, 2, 1]


# ---- Encodings and animations ----


@pytest.mark.parametrize(
    ("source", "code"), [("a.jpg", 0), ("a.jpg", 1), ("a.jpg", 2), ("a.png", 0)]
)
def test_chroma_sampling(source, code):
    Image.fromarray(COLOR).save(source, subsampling=code)
    copy(source, "b.jpg")
    with Image.open("b.jpg") as result:
        assert JpegImagePlugin.get_sampling(result) == code


def save_animation(name, frames, n_plays=0):
    first, *rest = map(Image.fromarray, frames)
    options = {"loop": n_plays}
    if name.endswith("gif"):  # which counts repeats
        options = {} if n_plays == 1 else {"loop": max(n_plays - 1, 0)}
    first.save(name, save_all=True, append_images=rest, duration=DELAYS, lossless=True, **options)


def timing(name):
    with Image.open(name) as picture:
        loop = picture.info.get("loop")
        return loop, [
            each.convert("RGB").info["duration"] for each in ImageSequence.Iterator(picture)
        ]


DELAYS = [40, 1250, 70]
MOVING = np.array([np.roll(GRAY, 3 * number, 0) for number in range(3)])


@pytest.mark.parametrize("n_plays", [0, 1, 3])
@pytest.mark.parametrize("source", ["png", "gif", "webp"])
@pytest.mark.parametrize("target", ["png", "gif", "webp"])
def test_an_animation_keeps_its_frames_and_timing(source, target, n_plays):
    save_animation(f"a.{source}", MOVING, n_plays)
    save_animation(f"expected.{target}", MOVING, n_plays)
    copy(f"a.{source}", f"b.{target}")
    assert timing(f"b.{target}") == (timing(f"expected.{target}")[0], DELAYS)
    assert_allclose(list(load_images(f"b.{target}")), MOVING / 255, atol=1e-6)


@pytest.mark.parametrize("name", ["b.gif", "b.webp"])
def test_an_animation_keeps_its_transparency(name):
    opaque = MOVING > 99
    save_animation("a.png", np.stack([MOVING] * 3 + [opaque * np.uint8(255)], axis=-1))
    copy("a.png", name)
    assert_allclose(list(load_images(name)), np.where(opaque, MOVING / 255, 1), atol=0.01)


@pytest.mark.parametrize("lossless", [False, True])
def test_webp_is_lossy_only_if_it_was(lossless):
    Image.fromarray(COLOR).save("a.webp", lossless=lossless)
    copy("a.webp", "b.webp")
    assert Path("b.webp").read_bytes()[12:16] == (b"VP8L" if lossless else b"VP8 ")


# ---- An output that exists ----


@pytest.fixture
def results():
    np.save("a.npy", GRAY)
    with h5py.File("results.h5", "w") as file:
        file["image"], file["day/other"] = np.zeros(3), RAMP
        file.attrs["author"] = file["day"].attrs["author"] = "me"
    return Path("results.h5")


def test_hdf5_keeps_all_else(results):
    copy("a.npy", results)
    with h5py.File(results) as file:
        assert_array_equal(file["image"], GRAY)
        assert_array_equal(file["day/other"], RAMP)
        assert file.attrs["author"] == file["day"].attrs["author"] == "me"
    assert results.stat().st_size < 20_000


def test_a_failure_leaves_hdf5_as_it_was(results):
    before = results.read_bytes()
    with pytest.raises(ZeroDivisionError), Outputs() as outputs:
        write_images(results, stored("a.npy"), outputs)
        raise ZeroDivisionError
    assert results.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "cause"), [("day", "a group 'day'"), ("image/a", "no group"), ("far/a", "no group")]
)
def test_hdf5_replaces_only_a_data_set(results, name, cause):
    with h5py.File("a.h5", "w") as file:
        file[name] = GRAY
    with h5py.File(results, "r+") as file:
        file["far"] = h5py.ExternalLink("a.h5", "/")
    before = results.read_bytes()
    with pytest.raises(ValueError, match=f"results.h5.*{cause}"):
        check_format(results, stored("a.h5"))
    assert results.read_bytes() == before


def test_npz_keeps_its_other_arrays():
    np.save("a.npy", GRAY)
    np.savez_compressed("b.npz", image=RAMP, other=RAMP)
    copy("a.npy", "b.npz")
    with np.load("b.npz") as archive:
        assert sorted(archive.files) == ["image", "other"]
        assert_array_equal(archive["image"], GRAY)
        assert_array_equal(archive["other"], RAMP)


@pytest.mark.parametrize("compressed", [False, True])
def test_mat_keeps_its_other_variables(compressed):
    np.save("a.npy", GRAY[:3, :7])
    variables = {"before": "text", "image": RAMP, "after": {"field": RAMP}}
    scipy.io.savemat("b.mat", variables, do_compression=compressed)
    copy("a.npy", "b.mat")
    found = scipy.io.loadmat("b.mat", simplify_cells=True)
    assert_array_equal(found["image"], GRAY[:3, :7])
    assert_array_equal(found["after"]["field"], RAMP)
    assert found["before"] == "text"


@pytest.mark.parametrize("name", ["v73.mat", "objects.mat", "text.npz", "text.h5"])
def test_a_file_that_cannot_be_added_to_is_refused_before_the_work(name):
    np.save("a.npy", GRAY)
    Path(name).write_text("something else")
    if name == "v73.mat":
        save_v73(Path(name), other=RAMP)
    elif name == "objects.mat":
        scipy.io.savemat(name, {"other": RAMP})
        with Path(name).open("r+b") as file:
            file.seek(116)
            file.write(b"\x80")  # the offset of its objects
    before = Path(name).read_bytes()
    with pytest.raises(ValueError, match=f"cannot add to the existing {name}"):
        check_format(Path(name), stored("a.npy"))
    assert Path(name).read_bytes() == before
