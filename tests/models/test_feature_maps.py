import csv
import pickle
import tracemalloc
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import skimage.data
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import natimg
from natimg import plot
from natimg._models import sliding_window


@pytest.fixture(scope="module")
def picture():
    picture = skimage.data.camera()[60:200, 150:320].copy()
    picture[:20, :30] = 255
    return picture


@pytest.fixture(scope="module")
def models(model, two_layer, patches):
    quick = {"n_steps": 50, "random_state": 0, "verbose": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not learned")
        return {
            "three-layer": model,
            "two-layer": two_layer,
            "learned gain": natimg.DeepModel(
                (60, 10, 6, 4), 30, gain_control="learned", **quick
            ).fit(patches[:5000]),
            "with its mean": natimg.TwoLayerModel(20, remove_dc=False, **quick).fit(patches[:5000]),
            "oblong": natimg.TwoLayerModel(20, precision="float64", **quick).fit(
                patches[:5000, :5]
            ),
        }


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(sliding_window, "_MOST_INPUTS", 3000)
    monkeypatch.setattr(sliding_window, "_MOST_OUTPUTS", 5000)


def by_transform(model, image, layer=None, stride=1):
    windows = sliding_window_view(image, model.patch_shape_)[::stride, ::stride]
    outputs = model.transform(windows.reshape(-1, *model.patch_shape_), layer)
    return outputs.T.reshape(-1, *windows.shape[:2])


def assert_same_maps(found, expected):
    assert found.shape == expected.shape and found.dtype == expected.dtype
    assert_allclose(found, expected, atol=1e-3 * expected.std())


@pytest.mark.parametrize(
    "name", ["three-layer", "two-layer", "learned gain", "with its mean", "oblong"]
)
def test_each_layer_is_transform_of_each_window(models, name, picture):
    model = models[name]
    for layer in (*range(1, len(model.weights_) + 1), None):
        for stride in (1, 3):
            expected = by_transform(model, picture, layer, stride)
            assert_same_maps(model.feature_maps(picture, layer, stride), expected)


def test_the_shipped_models(picture):
    color = skimage.data.astronaut()[:110, 150:300]
    for name, image in (("three-layer", picture), ("three-layer-color", color)):
        model = natimg.pretrained(name)
        maps = model.feature_maps(image)
        assert_same_maps(maps[:, ::5, ::5], by_transform(model, image, stride=5))


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("sides", [(40, 53), (3, 2), (1, 9)])
def test_same_padding_centers_a_window_on_each_pixel(model, picture, sides, stride):
    image = picture[60:, 60:][: sides[0], : sides[1]]
    maps = model.feature_maps(image, 1, stride, "same")
    assert maps.shape[1:] == image[::stride, ::stride].shape
    assert_same_maps(maps, by_transform(model, np.pad(image, (3, 4), "reflect"), 1, stride))


@pytest.mark.parametrize("padding", ["valid", "same"])
def test_pieces_join_without_seams_in_memory_and_in_a_file(
    model, picture, padding, tmp_path, request
):
    whole = model.feature_maps(picture, 2, 2, padding)
    request.getfixturevalue("small_pieces")
    assert_same_maps(model.feature_maps(picture, 2, 2, padding), whole)
    assert_same_maps(model.feature_maps(picture, 2, 2, padding, out=tmp_path / "m.npy"), whole)
    assert_same_maps(np.load(tmp_path / "m.npy"), whole)


def test_a_large_image_is_never_copied_whole(model, picture, monkeypatch):
    monkeypatch.setattr(sliding_window, "_MOST_INPUTS", 100_000)
    large = np.tile(picture, (15, 15))
    tracemalloc.start()
    maps = model.feature_maps(large, stride=16, padding="same")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - maps.nbytes < large.nbytes / 2


def test_files_and_other_channels_are_read_as_the_model_needs(model, tmp_path):
    rgb = skimage.data.astronaut()[100:140, 180:230]
    Image.fromarray(rgb).save(tmp_path / "a.png")
    gray = natimg.read_image(tmp_path / "a.png")
    for image in (rgb, tmp_path / "a.png", Image.fromarray(rgb).convert("RGBA")):
        assert_array_equal(model.feature_maps(image), model.feature_maps(gray))
    colored = natimg.pretrained("three-layer-color")
    assert_array_equal(colored.feature_maps(gray), colored.feature_maps(np.dstack([gray] * 3)))
    assert_array_equal(colored.feature_maps(tmp_path / "a.png"), colored.feature_maps(rgb))


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((7, 40)), {}, "7 x 40 pixels are fewer than the model's 8 x 8"),
        (np.zeros((0, 40)), {"padding": "same"}, "fewer"),
        (np.zeros(40), {}, "expected shape"),
        (np.zeros((5, 40, 40, 6)), {}, "1 channel.*got 6"),
        (np.full((9, 9), np.nan), {}, "NaN"),
        (np.zeros((9, 9)), {"stride": 0}, "stride"),
        (np.zeros((9, 9)), {"padding": "full"}, "padding"),
        (np.zeros((9, 9)), {"layer": 4}, "layer"),
        (np.zeros((9, 9)), {"out": "maps.tif"}, "must end in .npy"),
    ],
)
def test_bad_input(model, image, options, message):
    with pytest.raises(ValueError, match=message):
        model.feature_maps(image, **options)


def test_too_large_an_output_is_refused_with_its_size(model, tmp_path):
    endless = np.broadcast_to(np.float32(0), (1_000_007, 1_000_007))
    with pytest.raises(ValueError, match="120,000 GB of memory.*out="):
        model.feature_maps(endless, 1)
    with pytest.raises(ValueError, match="would take 120,000.0 GB"):
        model.feature_maps(endless, 1, out=tmp_path / "m.npy")
    assert not list(tmp_path.iterdir())


def test_a_map_is_drawn_where_its_windows_are_centered(model, rng):
    image = np.zeros((60, 90))
    image[40:42, 20:22] = 1 + rng.random((2, 2))
    for options in ({}, {"stride": 3, "padding": "same"}):
        ax = plot.feature_map(model, image, 0, layer=2, **options)
        left, right, bottom, top = ax.images[1].get_extent()
        opacity = ax.images[1].get_array()[..., 3]
        rows, columns = np.nonzero(opacity)
        row = top + (rows.mean() + 0.5) * (bottom - top) / opacity.shape[0]
        column = left + (columns.mean() + 0.5) * (right - left) / opacity.shape[1]
        assert (row, column) == pytest.approx((41, 21), abs=1.1 if options else 0.1)
        plt.close(ax.figure)


# ---- Pooled vectors ----


def pooled(maps, grid, statistic):
    """For maps whose sides the grid divides."""
    units, rows, columns = maps.shape
    cells = np.abs(maps).reshape(units, grid, rows // grid, grid, columns // grid)
    return statistic(cells, axis=(2, 4)).ravel()


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_vectors_are_maps_pooled_over_a_grid(model, picture, pooling, small_pieces):
    images = [picture[:139, :169], picture[50:63, 50:66]]
    features = natimg.ImageFeatures(model, layer=1, grid=3, pooling=pooling).fit(images)
    expected = [pooled(by_transform(model, each, 1), 3, getattr(np, pooling)) for each in images]
    assert_allclose(features.transform(images), expected, atol=1e-3)
    assert features.get_feature_names_out()[9 + 5] == "unit1_row1_column2"


def test_every_way_to_give_images_gives_the_same_vectors(model, photos, tmp_path):
    crops = natimg.sample_patches(photos, 3, 20, rng=0)
    paths = [tmp_path / f"{number}.npy" for number in range(3)]
    for path, crop in zip(paths, crops):
        np.save(path, crop)
    features = pickle.loads(pickle.dumps(natimg.ImageFeatures(model).fit()))
    expected = features.transform(list(crops))
    table = pd.DataFrame({"file": list(map(str, paths))})
    for given in (
        crops,
        crops.reshape(3, -1),
        paths,
        table,
        table["file"],
        tmp_path,
        natimg.load_images(paths),
    ):
        assert_allclose(features.transform(given), expected, atol=1e-4)
    with pytest.raises(ValueError, match="image 1: 5 x 5 pixels"):
        features.transform([crops[0], crops[0, :5, :5]])


def test_in_a_pipeline_that_is_cloned_and_searched(model, photos):
    X = np.concatenate([natimg.sample_patches(photo, 30, 64, rng=0) for photo in photos[1:]])
    steps = natimg.ImageFeatures(model, grid=1), StandardScaler(), LogisticRegression()
    search = GridSearchCV(make_pipeline(*steps), {"imagefeatures__layer": [1, 2]}, cv=3)
    assert search.fit(X, np.repeat([0, 1], 30)).best_score_ > 0.85  # chance is a half
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[0]).transform(X)
    with pytest.raises(NotFittedError):
        natimg.ImageFeatures(natimg.ThreeLayerModel()).fit(X)


# ---- The command ----


@pytest.fixture
def assorted(picture, tmp_path):
    """A stack of two, a picture that is too small, and another size; with the usable images."""
    (tmp_path / "in").mkdir()
    stack = np.array([picture[30:61, 40:85], picture[70:101, 40:85]])
    np.save(tmp_path / "in/a.npy", stack)
    Image.fromarray(picture[50:55]).save(tmp_path / "in/b.png")
    Image.fromarray(picture[:135]).save(tmp_path / "in/c, d.png")
    return [*stack, picture[:135]]


def sources(path):
    with path.open(newline="") as file:
        return [(Path(row.pop("file")).name, *row.values()) for row in csv.DictReader(file)]


def test_the_command_saves_a_named_vector_for_each_image(
    command, model, model_file, assorted, tmp_path
):
    messages = command(f"transform {model_file} in --grid 2 --layer 2 --out v.npy")
    assert "1 of 4 image(s) are smaller" in messages and "100%" in messages
    expected = natimg.ImageFeatures(model, layer=2).fit().transform(assorted)
    assert_allclose(np.load("v.npy"), expected, atol=1e-4)
    assert sources(tmp_path / "v.sources.csv") == [
        ("a.npy", "0"),
        ("a.npy", "1"),
        ("c, d.png", "0"),
    ]


def test_the_command_saves_maps(command, model, model_file, assorted, tmp_path, small_pieces):
    command(f"transform {model_file} in --maps --stride 2 --out maps")
    listed = sources(tmp_path / "maps/sources.csv")
    assert [row[:2] for row in listed] == [("a.npy", "0"), ("a.npy", "1"), ("c, d.png", "0")]
    for image, (*_, name) in zip(assorted, listed):
        assert_same_maps(np.load(tmp_path / "maps" / name), by_transform(model, image, stride=2))
    assert "new or empty" in command(f"transform {model_file} in --maps --out maps", 1)


def test_tiles_keep_their_order_across_pieces(command, model, model_file, assorted, small_pieces):
    command(f"transform {model_file} in --stride 2 --out t.npy --places p.npy")
    images = dict(zip((0, 1, 3), assorted))
    places = np.load("p.npy")
    assert places.tolist() == sorted(places.tolist())
    tiles = np.array([images[n][row : row + 8, column : column + 8] for n, row, column in places])
    assert_same_maps(np.load("t.npy"), model.transform(tiles))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--grid 0 --out v.npy", "grid must be"),
        ("--pooling max --out v.npy", "needs --grid"),
        ("--grid 2 --places p.npy --out v.npy", "is for tiles"),
        ("--maps --sources s.csv --out maps", "leave out --sources"),
    ],
)
def test_flags_that_do_not_go_together(command, model_file, assorted, options, message, tmp_path):
    assert message in command(f"transform {model_file} in {options}", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
