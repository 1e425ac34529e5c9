import csv
import io
import json
import pickle
import sys
import tracemalloc
from base64 import b64decode
from fractions import Fraction

import av
import numpy as np
import pytest
import skimage.data
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import natimg
from browsing import walk_down_the_layers
from natimg import analysis
from natimg._data.shots import shots_of

pytestmark = pytest.mark.filterwarnings(
    "error::DeprecationWarning",
    "ignore::DeprecationWarning:(matplotlib|pyparsing).*",
)

SIDES = 48, 64
LOSSLESS = {"codec": "ffv1", "pixels": "gray"}


def pan(photo, n_frames, down=0, across=1, corner=(200, 150)):
    corners = [np.add(corner, (down * t, across * t)) for t in range(n_frames)]
    return np.array([photo[top : top + SIDES[0], left : left + SIDES[1]] for top, left in corners])


def write_video(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    turn=None,
    sound=0,
    times=None,
    encoder=None,
    settings=None,
    fields=None,
    **options,
):
    """`turn` has the arguments of set_display_rotation, and `sound` and `times` are in seconds.
    `encoder` has options for the codec, and `settings` attributes for it."""
    given = {1: "gray", 2: "gray16le"}[frames.itemsize]
    if frames.ndim == 4:
        given = {3: "rgb24", 4: "rgba"}[frames.shape[3]]
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "cafe"
        encoder = {"g": "10", "crf": "12", **(encoder or {})}
        stream = container.add_stream(codec, rate=25, options=encoder)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pixels
        for name, value in (settings or {}).items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        audio = container.add_stream("aac", rate=8000, layout="mono") if sound else None
        for number, values in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(values, given)
            if fields:
                frame = marked_as_interlaced(frame.reformat(format=pixels), fields)
            if times is not None:
                frame.pts, frame.time_base = round(times[number] * 9000), Fraction(1, 9000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            add_silence(container, audio, sound)
    return path


def marked_as_interlaced(frame, order):
    graph = av.filter.Graph()
    source = graph.add_buffer(frame, time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink"))
    graph.push(frame)
    return graph.pull()


def in_any_order(path):
    """The frames, which must not depend on the order in which they are asked for."""
    in_order = np.array(natimg.load_images(path)[:])
    images = pickle.loads(pickle.dumps(natimg.load_images(path, cache_mb=1e-6)))
    for number in reversed(range(len(images))):
        assert_array_equal(images[number], in_order[number])
    return in_order


def shot_lengths(source):
    return [len(shot) for shot in shots_of(natimg.load_images(source))]


def add_silence(container, stream, seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    container.mux([*stream.encode(frame), *stream.encode()])


@pytest.fixture(scope="module")
def clip(photos):
    return pan(photos[0], 45)


# ---- Reading ----


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.MOV", {"sound": 3}),
        ("a.mkv", {"sound": 3}),
        ("a.mts", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("b.avi", {}),
        ("a.mpg", {"codec": "mpeg2video"}),
        ("b.mpg", {"codec": "mpeg1video", "encoder": {"g": "1"}}),
        ("c.mpg", {"codec": "mpeg1video", "encoder": {"g": "3", "bf": "2"}}),
        ("a.webm", {"codec": "libvpx-vp9"}),
    ],
)
def test_any_frame_in_any_order(clip, name, options, tmp_path):
    path = write_video(tmp_path / name, clip, **options)
    frames = in_any_order(path)
    assert frames.shape == clip.shape and np.abs(frames - clip / 255).mean() < 0.025
    assert natimg.load_images(path).source(7) == (path, 7)
    assert shot_lengths(path) == [len(clip)]


def test_an_mpeg_whose_frames_repeat(clip, tmp_path):
    """After a seek, neither the time stamp nor the picture tells which frame this is."""
    encoder = {"g": "1", "qmin": "4", "qmax": "4"}
    path = write_video(tmp_path / "a.mpg", clip[np.arange(30) // 3], "mpeg1video", encoder=encoder)
    assert len(in_any_order(path)) == 30


def test_a_clock_that_wraps_around(clip, tmp_path):
    times = 2**33 / 90_000 + (np.arange(len(clip)) - 25) / 25
    path = write_video(tmp_path / "a.mts", clip, times=times)
    assert np.abs(in_any_order(path) - clip / 255).mean() < 0.025
    assert shot_lengths(path) == [len(clip)]


@pytest.mark.parametrize("name", ["a.avi", "a.mp4"])
def test_tags_that_are_not_utf8(clip, name, tmp_path):
    path = write_video(tmp_path / name, clip[:3], "mpeg4")
    assert path.read_bytes().count(b"cafe") == 1
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(natimg.load_images(path)) == 3


@pytest.mark.parametrize("first_row", [0, 1])
@pytest.mark.parametrize("stated_by", ["frames", "header"])
def test_interlaced_frames_show_their_first_moment(photos, first_row, stated_by, tmp_path):
    moments = pan(photos[0], 28, across=4)
    woven = moments[1::2].copy()
    woven[:, first_row::2] = moments[::2, first_row::2]
    if stated_by == "frames":
        options = {"fields": ["tff", "bff"][first_row], "encoder": {"flags": "+ildct"}}
        path = write_video(tmp_path / "a.mp4", woven, **options)
    else:
        settings = {"field_order": 2 + first_row}
        path = write_video(tmp_path / "a.mov", woven, "qtrle", "rgb24", settings=settings)
    errors = np.abs(in_any_order(path) - moments[::2] / 255).mean(axis=(1, 2))
    assert (errors < np.abs(woven / 255 - moments[::2] / 255).mean(axis=(1, 2)) / 2).all()


@pytest.mark.parametrize(("aspect", "quarters"), [("3/2", 0), ("3/2", 1), ("3/4", 3)])
def test_pixels_are_made_square(clip, aspect, quarters, tmp_path):
    settings = {"sample_aspect_ratio": Fraction(aspect)}
    path = write_video(tmp_path / "a.mp4", clip[:3], turn=(90 * quarters,), settings=settings)
    stretched = Image.fromarray(clip[1]).resize((int(SIDES[1] * Fraction(aspect)), SIDES[0]))
    assert np.abs(natimg.load_images(path)[1] - np.rot90(stretched, quarters) / 255).mean() < 0.015


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "aspect"),
    [
        ("a.webm", "libvpx-vp9", "yuva420p", 1),
        ("a.mov", "qtrle", "argb", 1),
        ("a.mov", "png", "rgba", 2),
        ("a.mov", "prores_ks", "yuva444p10le", 1),
    ],
)
def test_hidden_color_never_shows(clip, name, codec, pixels, aspect, tmp_path):
    alpha = np.broadcast_to(np.repeat(np.uint8([0, 255, 128, 0]), 16), clip[:12].shape)
    seen = []
    for hidden in (0, 255):
        gray = np.where(alpha == 0, hidden, clip[:12])
        frames = np.stack([gray, gray, gray, alpha], axis=-1)
        options = {"settings": {"sample_aspect_ratio": aspect}, "encoder": {"crf": "0"}}
        seen.append(in_any_order(write_video(tmp_path / name, frames, codec, pixels, **options)))
    assert_allclose(*seen, atol=0.02)
    on_white = 1 - alpha / 255 * (1 - clip[:12] / 255)
    assert np.abs(seen[0] - on_white.repeat(aspect, axis=2)).mean() < 0.015


def test_color_and_sixteen_bits(tmp_path):
    frames = pan(skimage.data.astronaut(), 4)
    images = natimg.load_images(write_video(tmp_path / "a.mkv", frames, "ffv1", "bgr0"), color=True)
    assert_allclose(images[:], frames / 255, atol=1e-6)
    deep = frames[..., 0].astype(np.uint16) * 16 + 9000
    images = natimg.load_images(write_video(tmp_path / "b.mkv", deep, "ffv1", "gray16le"))
    assert_allclose(images[:], deep / 65535, atol=1e-4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_frames_are_turned_as_a_player_turns_them(clip, quarters, mirrored, tmp_path):
    """PyAV documents its tag as degrees counterclockwise, and then any mirroring."""
    path = write_video(tmp_path / "a.mp4", clip[:3], turn=(90 * quarters, mirrored))
    upright = np.rot90(clip[1], quarters)[:, :: -1 if mirrored else 1]
    assert np.abs(natimg.load_images(path)[1] - upright / 255).mean() < 0.015


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", LOSSLESS), ("a.avi", LOSSLESS)],
)
def test_a_file_that_is_cut_short(clip, name, options, tmp_path):
    path = write_video(tmp_path / name, clip, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=f"cannot read .*{name}: it is cut short"):
        natimg.load_images(path)


def test_sound_only_and_no_pyav(clip, command, tmp_path, monkeypatch):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        add_silence(container, container.add_stream("aac", rate=8000, layout="mono"), 1)
    assert "song.mp4: it has no video, only sound" in command(
        "fit song.mp4 --frames 4 --out m.npz", 1
    )
    write_video(tmp_path / "a.mp4", clip[:3])
    assert "does not write" in command("denoise a.mp4 --out b.tif", 1)
    monkeypatch.setitem(sys.modules, "av", None)
    assert "natimg[video]" in command("fit a.mp4 --frames 2 --skip-corrupt --out m.npz", 1)


def test_films_among_photographs_are_read_only_when_asked_for(clip, tmp_path):
    write_video(tmp_path / "film.mp4", clip[:9])
    assert len(natimg.load_images(tmp_path)) == 9
    Image.fromarray(clip[0]).save(tmp_path / "photo.png")
    with pytest.warns(UserWarning, match="left out 1 video"):
        assert len(natimg.load_images(tmp_path)) == 1
    assert len(natimg.load_images(tmp_path, video=True)) == 10


@pytest.mark.long
def test_a_long_film_needs_no_more_memory(clip, tmp_path):
    def peak(repeats):
        path = write_video(
            tmp_path / f"{repeats}.mp4", np.concatenate([clip, clip[::-1]] * repeats)
        )
        tracemalloc.start()
        natimg.sample_patches(natimg.load_images(path, cache_mb=0.2), 500, 6, 0, frames=4)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    added_bytes = 2 * len(clip) * (20 - 6) * clip[0].size
    assert peak(20) - peak(6) < added_bytes / 4


def test_shrinking_averages_whole_squares(photos):
    photo = photos[0][:100, :211]
    (image,) = natimg.load_images(photo, shrink_to=30)
    assert_allclose(image, photo[:99, :210].reshape(33, 3, 70, 3).mean((1, 3)) / 255, atol=1e-6)
    assert natimg.load_images(photo, shrink_to=300)[0].shape == photo.shape


# ---- Clips, cuts and blocks ----


def test_cuts_are_found_and_fast_motion_is_none(photos, tmp_path):
    camera, brick, grass = photos
    still = pan(camera, 7, across=0, corner=(60, 200))
    shots = [
        pan(camera, 20),
        pan(brick, 13, 1, 0),
        pan(camera, 1),
        still,
        pan(grass, 30, 0, 1),
        pan(camera, 25, 2, 5),
    ]
    images = natimg.load_images(write_video(tmp_path / "a.mp4", np.concatenate(shots)))
    assert [len(shot) for shot in shots_of(images)] == [len(shot) for shot in shots]


def test_the_cuts_of_a_real_film(real_data):
    images = natimg.load_images(real_data / "video/bikes.mp4")
    assert [shot.start for shot in shots_of(images)] == [0, 30, 76, 137, 187, 242]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.mts"])
def test_gaps_end_shots_and_jitter_does_not(clip, name, rng, tmp_path):
    numbers = np.r_[0:10, 11:20, 23:25, 500:524]
    times = (numbers + 1 + rng.uniform(-0.12, 0.12, len(numbers))) / 29.97
    settings = {"time_base": Fraction(1, 9000)}
    path = write_video(tmp_path / name, clip, times=times, settings=settings)
    assert shot_lengths(path) == [10, 9, 2, 24]


def test_a_change_of_rate_leaves_no_run_of_gaps(clip, tmp_path):
    times = np.r_[0:25, 25:65:2] / 25
    lengths = shot_lengths(write_video(tmp_path / "a.mkv", clip, times=times))
    assert lengths[0] >= 25 and lengths[-1] >= 15


def test_a_folder_with_missing_frames_and_numbered_photographs(clip, rng, tmp_path):
    for number in (*range(8), *range(9, 14)):
        Image.fromarray(clip[number]).save(tmp_path / f"frame{number}.png")
    for number, photo in enumerate(rng.integers(0, 255, (4, *SIDES), np.uint8)):
        Image.fromarray(photo).save(tmp_path / f"photo{number}.png")
    assert shot_lengths(tmp_path) == [8, 5, 1, 1, 1, 1]


def numbered(clip, first):
    """Each frame's number is its whole part, under so much contrast that it makes no cut."""
    return clip.astype(float) * 4000 + first + np.arange(len(clip))[:, None, None]


def numbers_in(blocks):
    return (blocks[:, :, 0, 0] % 4000).astype(int)


@pytest.fixture
def frame_source(photos, tmp_path):
    """Five shots, of which the first four would run on without a visible break."""
    frames = numbered(pan(photos[0], 120), 0)
    for folder, names, some in (
        ("a", "x", range(30)),
        ("a", "y", range(30, 60)),
        ("b", "y", range(60, 90)),
    ):
        (tmp_path / folder).mkdir(exist_ok=True)
        for number in some:
            np.save(tmp_path / folder / f"{names}{number % 30}.npy", frames[number])
    np.save(tmp_path / "c.npy", np.concatenate([frames[90:], numbered(pan(photos[1], 30), 120)]))
    return natimg.load_images(tmp_path)


def test_blocks_span_no_two_clips_and_no_cut(frame_source):
    blocks = natimg.sample_patches(frame_source, 4000, 6, rng=0, frames=5, mirror=True)
    assert blocks.shape == (4000, 5, 6, 6)
    numbers = numbers_in(blocks)
    assert (np.diff(numbers) == 1).all()
    assert set(numbers[:, 0]) == {first for first in range(150) if first % 30 <= 25}


def test_blocks_are_windows_of_the_clip(clip):
    few = clip[:6, :8, :9]
    windows = sliding_window_view(few / np.float32(255), (3, 4, 4)).reshape(-1, 3, 4, 4)
    assert_array_equal(
        natimg.PatchStream(natimg.load_images(few, axes="nhw"), 999, 4, frames=3)[:], windows
    )


@pytest.mark.parametrize("frames", [5, 20])
def test_held_out_blocks_share_no_frame_with_training(frame_source, frames):
    """Shots are too short to be parted for blocks of 20, so one is held out whole."""
    train, held_out = (
        set(
            numbers_in(
                natimg.sample_patches(frame_source, 3000, 4, 0, frames=frames, part=part)
            ).flat
        )
        for part in ("train", "held-out")
    )
    assert not train & held_out and len(train | held_out) == 150 and 20 < len(held_out) < 50


def test_what_is_no_clip_is_explained(photos):
    with pytest.raises(ValueError, match="no clip has 8 frames"):
        natimg.sample_patches([photos[0], photos[1][:400]], 10, 8, frames=8)
    with pytest.raises(ValueError, match="17 frames of 32 x 32 pixels has 17,408 values"):
        natimg.sample_patches(photos, 10, 32, frames=17)


# ---- Probes ----


def quadrature_pair(direction, frequency, cycles_a_frame):
    t, down, right = np.indices((12, 16, 16)) - np.array([5.5, 7.5, 7.5])[:, None, None, None]
    along = right * np.cos(np.radians(direction)) - down * np.sin(np.radians(direction))
    window = np.exp(-(down**2 + right**2) / 24 - t**2 / 12)
    return (window * np.exp(2j * np.pi * (frequency * along - cycles_a_frame * t))).ravel()


def test_hand_built_motion_energy_cells():
    built = [(0, 0.2, 0.1), (90, 0.15, 0.3), (225, 0.3, 0.15), (300, 0.125, 0.2)]
    pairs = np.array([quadrature_pair(*each) for each in built]).T
    backward = quadrature_pair(180, 0.2, 0.1)
    still = quadrature_pair(0, 0.2, 0)

    def cells(blocks):
        rows = blocks.reshape(len(blocks), -1)
        energies = np.abs(rows @ pairs) ** 2
        partly = energies[:, 0] + np.abs(rows @ backward) ** 2 / 3
        return np.column_stack([energies, partly, (rows @ pairs[:, 0]).real, np.abs(rows @ still)])

    tuning = analysis.motion_tuning(cells, shape=(12, 16, 16))
    direction, frequency, rate = np.transpose(built)
    assert_array_equal(tuning.direction[:4], direction)
    assert_allclose(tuning.temporal_frequency[:4], rate)
    assert_allclose(tuning.frequency[:4], frequency, rtol=0.11)
    assert_allclose(tuning.speed[:4], rate / frequency, rtol=0.12)
    assert_allclose(tuning.direction_index, [1, 1, 1, 1, 0.5, 1, 0], atol=0.05)
    assert_allclose(tuning.f1_f0, [0, 0, 0, 0, 0, np.pi / 2, 0], atol=0.05)
    assert np.isnan(tuning.direction[6]) and tuning.speed[6] == 0
    with pytest.raises(ValueError, match="several frames"):
        analysis.motion_tuning(cells, shape=(16, 16))


# ---- Learning ----


@pytest.mark.filterwarnings("ignore:layer . has not learned")
@pytest.mark.usefixtures("drafts")
def test_from_films_to_a_report_and_maps(command, photos, tmp_path):
    """The scenes move at one pixel a frame once they are shrunk, to the left or to the right."""
    (tmp_path / "films").mkdir()
    for name, photo, across in (("a", photos[0], 2), ("b", photos[2], -2), ("c", photos[2].T, 2)):
        write_video(tmp_path / f"films/{name}.mp4", pan(photo, 50, across=across))
    sizes = "--patch-size 6 --components 50 --filters 24 --pools 8 --outputs 4 --patches 30000"
    steps = "--steps 600 --set n_steps3=50"
    messages = command(f"fit films --frames 4 --shrink-to 24 --mirror {sizes} {steps} --out m.npz")
    assert "150 images in 3 shots" in messages and "near 24 pixels" in messages
    model = natimg.load("m.npz")
    assert model.patch_shape_ == (4, 6, 6)
    pools = analysis.motion_tuning(model, layer="pool")
    is_directional = pools.direction_index > 0.5
    assert is_directional.sum() >= 3 and np.median(pools.f1_f0[is_directional]) < 0.7
    sideways = np.abs(np.cos(np.radians(pools.direction)))
    assert np.median((pools.speed / sideways)[is_directional]) == pytest.approx(1, rel=0.3)

    command("report m.npz films --out report")
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    assert summary["layer2_directional"] == is_directional.mean()
    page = (tmp_path / "report/report.html").read_text("utf-8")
    embedded = page.partition('id="filters-moving"')[2].partition("base64,")[2].partition('"')[0]
    for movie in (io.BytesIO(b64decode(embedded)), "report/figures/filters-moving.gif"):
        assert Image.open(movie).n_frames == 4
    assert 'id="space-time"' in page
    top = walk_down_the_layers(tmp_path / "report/report.html", len(model.weights_), "video")
    assert "That stimulus in time" in top and "direction of motion" in top

    frames = np.array(natimg.load_images("films/a.mp4", shrink_to=24)[:])
    windows = sliding_window_view(frames, (4, 6, 6))[:, ::2, ::2]
    expected = model.transform(windows.reshape(-1, 4, 6, 6), 2).T.reshape(-1, *windows.shape[:3])
    command("transform m.npz films --layer 2 --stride 2 --maps --out maps")
    for maps in (
        model.feature_maps(frames, 2, 2),
        model.feature_maps("films/a.mp4", 2, 2),
        np.load("maps/000000-a.npy"),
    ):
        assert_allclose(maps, expected, atol=2e-3)
    command("transform m.npz films --layer 2 --stride 2 --grid 1 --out v.npy")
    assert_allclose(np.load("v.npy")[0], expected.mean(axis=(1, 2, 3)), atol=1e-3)
    with (tmp_path / "v.sources.csv").open() as file:
        assert [row["file"][-5:] for row in csv.DictReader(file)] == ["a.mp4", "b.mp4", "c.mp4"]
