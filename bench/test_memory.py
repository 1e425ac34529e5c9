"""Peak memory on large images, many images and long films."""

import sys

import av
import numpy as np
import pytest
import skimage.data
from PIL import Image

import natimg
from processes import NATIMG, cost_of

MOST_FOR_MAPS = 300  # MB, beyond input and output
LARGE = 4000, 6000

_MAPS = """import numpy as np, natimg, natcore, skimage.data
model = natimg.pretrained("{name}")
photo = skimage.data.astronaut() if {is_color} else skimage.data.camera()
image = photo[np.arange({sides}[0]) % 512].take(np.arange({sides}[1]) % 512, axis=1)
with natcore.threads({threads}):
    model.feature_maps(image, stride={stride}, padding="same", out={out!r})"""


@pytest.mark.parametrize(
    ("name", "is_color", "stride", "to_file", "threads"),
    [
        ("three-layer", False, 1, False, 0),
        ("three-layer", True, 2, True, 64),
        ("three-layer-color", True, 2, True, 0),
    ],
)
def test_maps_of_24_megapixels(name, is_color, stride, to_file, threads, tmp_path):
    """Against the same script on one patch, which has Python, the libraries and the model."""
    out = str(tmp_path / "maps.npy") if to_file else None
    settings = {"name": name, "is_color": is_color, "stride": stride, "threads": threads}
    least, cost = (
        cost_of(sys.executable, "-c", _MAPS.format(sides=sides, out=out, **settings))
        for sides in ((1, 1), LARGE)
    )
    image_bytes = np.prod(LARGE) * (3 if is_color else 1)
    maps_bytes = 4 * natimg.pretrained(name).n_outputs * np.prod(LARGE) / stride**2
    extra = cost.megabytes - least.megabytes - (image_bytes + (0 if to_file else maps_bytes)) / 1e6
    print(f"\n{settings}, to a file: {to_file}: {cost}; {extra:.0f} MB beyond input and output")
    assert extra < MOST_FOR_MAPS


def test_denoising_a_large_image():
    """What does not grow with the image is the prior's work on one tile."""
    script = """import numpy as np, natimg, skimage.data
noise = np.random.default_rng(0).integers(0, 30, ({side}, {side}), np.uint8)
natimg.denoise(np.tile(skimage.data.camera() // 2, 2 * [{side} // 512]) + noise, 9)"""
    small, large = (cost_of(sys.executable, "-c", script.format(side=n)) for n in (1536, 3072))
    bytes_a_pixel = 1e6 * (large.megabytes - small.megabytes) / (3072**2 - 1536**2)
    print(f"\n2.4 megapixels: {small}; 9.4: {large}; {bytes_a_pixel:.0f} bytes a pixel")
    assert bytes_a_pixel < 50


@pytest.mark.parametrize("form", ["--grid 2", "--maps"])
def test_transform_of_ten_times_the_images(form, tmp_path):
    peaks = []
    for count in (200, 2000):
        folder = tmp_path / f"in{count}"
        folder.mkdir()
        for number in range(count):
            picture = skimage.data.camera()[number % 37 :, :-100]
            Image.fromarray(picture).save(folder / f"{number}.png", compress_level=1)
        options = f"{form} --stride 32 --out {tmp_path / str(count)}.npy --quiet".split()
        cost = cost_of(*NATIMG, "transform", "three-layer", folder, *options)
        print(f"\n{form}, {count} images: {cost}")
        peaks.append(cost.megabytes)
    assert peaks[1] < 1.1 * peaks[0]


def test_a_fit_to_a_film_ten_times_as_long(tmp_path):
    """Even the shorter one is larger than the budget."""
    photo, peaks = skimage.data.camera(), []
    for n_frames in (500, 5000):
        path = tmp_path / f"{n_frames}.mp4"
        with av.open(str(path), "w") as container:
            stream = container.add_stream("mpeg4", rate=25)
            stream.height, stream.width = 240, 320
            for t in range(n_frames):
                frame = np.roll(photo, t, axis=1)[100:340, :320].copy()
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            container.mux(stream.encode())
        options = "--frames 4 --shrink-to 0 --preset quick --steps 200 --memory 200 --quiet"
        cost = cost_of(*NATIMG, "fit", path, "--out", tmp_path / "m.npz", *options.split())
        print(f"\n{n_frames} frames: {cost}")
        peaks.append(cost.megabytes)
    assert peaks[1] < 1.1 * peaks[0]
