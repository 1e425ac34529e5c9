"""Images and responses, as labs save them, are paired rightly or refused."""

import io
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

from natimg._data.experiment.matching import match
from natimg._data.experiment.response_files import read_responses
from natimg._data.experiment.shown_images import open_shown

N = 12
NAMES = [f"img{number}.png" for number in range(1, N + 1)]
NEURONS = ["a", "b", "c", "d", "e"]
RATES = np.random.default_rng(0).normal(10, 3, (N, len(NEURONS))).round(2)
TRIALS = RATES[..., None] + np.random.default_rng(1).normal(0, 0.5, (*RATES.shape, 3))
SHUFFLED = np.random.default_rng(2).permutation(N)


def save_images(folder, names):
    """Each one's gray level is its place in `names`."""
    for level, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((6, 6), level, np.uint8)).save(folder / name)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("stimuli"), NAMES)


@pytest.fixture
def paired(folder, tmp_path):
    def pair(responses, images=folder, key=None, axes=None, names_key=None, by_order=False):
        if isinstance(responses, str | bytes):
            content = responses.encode() if isinstance(responses, str) else responses
            (responses := tmp_path / "r.csv").write_bytes(content)
        shown = open_shown(images, None, None, tmp_path, [tmp_path / "r.npy"])
        stored = read_responses(responses, key, names_key, shown.key)
        found = match(shown, stored, axes, names_key, by_order)
        levels = [round(255 * shown.images[number].mean()) for number in found.numbers]
        assert levels == list(found.numbers)
        return found

    return pair


def frame():
    return pd.DataFrame(RATES, NAMES, NEURONS)


def by_name():
    return frame().iloc[SHUFFLED]


def savetxt(**options):
    np.savetxt(text := io.StringIO(), RATES, **options)
    return text.getvalue()


TABLES = {
    "pandas": lambda: frame().reset_index(drop=True).to_csv(),
    "pandas without names": lambda: pd.DataFrame(RATES).to_csv(),
    "pandas without an index": lambda: pd.DataFrame(RATES).to_csv(index=False),
    "pandas, transposed": lambda: pd.DataFrame(RATES.T).to_csv(),
    "pandas, sorted": lambda: pd.DataFrame(RATES).iloc[SHUFFLED].to_csv(),
    "saved twice": lambda: pd.DataFrame(RATES).reset_index(names="Unnamed: 0").to_csv(),
    "numpy": lambda: savetxt(),
    "numpy's header": lambda: savetxt(delimiter=",", header=",".join(NEURONS)),
    "numbered units": lambda: frame().set_axis([101, 7, 58, 9, 33], axis=1).to_csv(index=False),
    "names": lambda: by_name().to_csv(),
    "names, no header": lambda: by_name().to_csv(header=False),
    "names last": lambda: by_name().assign(kind="face", file=by_name().index).to_csv(index=False),
    "names across": lambda: by_name().T.to_csv(index_label="unit"),
    "stems": lambda: by_name().rename(lambda name: name[:-4].upper()).to_csv(),
    "paths": lambda: by_name().rename(lambda name: f"D:\\lab\\{name}").to_csv(),
    "R": lambda: by_name().to_csv(sep=" ", index_label=False, quoting=2),
    "Excel": lambda: by_name().to_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "German": lambda: by_name().to_csv(sep=";", decimal=",", index_label="Größe").encode("cp1252"),
    "UTF-16": lambda: by_name().to_csv(sep="\t").encode("utf-16"),
    "title": lambda: "Monkey A,,,,,\n" + by_name().to_csv(),
    "empty rows at the end": lambda: by_name().to_csv() + ",,,,,\n,,,,,\n",
    "long": lambda: by_name().stack().rename_axis(["image", "neuron"]).rename("rate").to_csv(),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables(paired, form):
    found = paired(TABLES[form]())
    np.testing.assert_allclose(found.trials, RATES[..., None])
    if form in ("pandas", "numpy's header", "names across", "R", "German", "long"):
        assert found.neuron_names == NEURONS


@pytest.mark.parametrize("missing", ["", "NA", "NaN", "#N/A"])
@pytest.mark.parametrize("separator", ",\t;")
def test_gaps_keep_their_places(paired, missing, separator):
    rates = RATES.copy()
    rates[0, 0] = rates[-1, -1] = rates[3] = np.nan
    text = pd.DataFrame(rates).to_csv(sep=separator, na_rep=missing, header=False, index=False)
    with pytest.warns(UserWarning, match="1 of the 12 images have no response.*img4.png"):
        found = paired(text)
    np.testing.assert_allclose(found.trials[..., 0], np.delete(rates, 3, 0))


def test_a_name_in_several_rows_gives_repeats(paired):
    parts = [pd.DataFrame(TRIALS[..., n], NAMES, NEURONS).assign(trial=n) for n in range(3)]
    found = paired(pd.concat(parts).iloc[:-1].to_csv())
    expected = TRIALS.copy()
    expected[-1, :, -1] = np.nan
    np.testing.assert_allclose(found.trials, expected)


@pytest.mark.parametrize(
    "order", [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
)
def test_repeats_in_any_position(paired, order):
    found = paired(TRIALS.transpose(order))
    np.testing.assert_array_equal(found.trials, TRIALS)
    assert "img2 comes before img10" in found.notes[1]


def test_axes_in_doubt_need_the_flag(paired):
    square = np.random.default_rng(0).normal(size=(N, N))
    for doubtful in (square, TRIALS[:, :2], TRIALS[:, :3], TRIALS[:, :1]):
        with pytest.raises(ValueError, match="--responses-axes"):
            paired(doubtful)
    np.testing.assert_array_equal(paired(square, axes="neurons,images").trials[..., 0], square.T)


def save_v73(path, names):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rates"], references = RATES[SHUFFLED].T, []
        for number, name in enumerate(names):
            cell = file.create_dataset(f"#refs#/{number}", data=np.uint16([[ord(c)] for c in name]))
            cell.attrs["MATLAB_class"] = np.bytes_("char")
            references.append([cell.ref])
        cells = file.create_dataset("shown", data=references, dtype=h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")


@pytest.mark.parametrize("form", ["a.npz", "cell.mat", "char.mat", "struct.mat", "v73.mat", "a.h5"])
def test_names_within_array_files(paired, tmp_path, form):
    path, names, rates = tmp_path / form, np.array(NAMES)[SHUFFLED], RATES[SHUFFLED]
    if form == "a.npz":
        np.savez(path, rates=rates.T, shown=names, units=NEURONS, depths=np.arange(5))
    elif form == "v73.mat":
        save_v73(path, names)
    elif form == "a.h5":
        with h5py.File(path, "w") as file:
            file["day/rates"], file["day/shown"] = rates, names.astype("S")
    else:
        content = {"rates": rates, "shown": names if form == "char.mat" else names.astype(object)}
        scipy.io.savemat(path, {"data": content} if form == "struct.mat" else content)
    np.testing.assert_array_equal(paired(path).trials[..., 0], RATES)


def test_one_file_of_images_and_numbered_trials(paired, tmp_path):
    images = np.broadcast_to(np.arange(N, dtype=np.uint8), (6, 6, N))
    content = {"stim": images, "spikes": RATES[SHUFFLED], "image_id": SHUFFLED + 1.0}
    scipy.io.savemat(path := tmp_path / "all.mat", content)
    np.testing.assert_array_equal(paired(path, path).trials[..., 0], RATES)


def test_refusals(paired, tmp_path):
    two = tmp_path / "two.npz"
    np.savez(two, early=RATES, late=RATES + 1)
    np.savez(pickled := tmp_path / "p.npz", rates=RATES, names=np.array(NAMES, object))
    np.savez(rivals := tmp_path / "n.npz", rates=RATES, first=NAMES, second=NAMES[::-1])
    for responses, cause in [
        (RATES[1:], r"12 images .* shape \(11, 5\)"),
        (frame().rename({"img3.png": "img33.png"}).to_csv(), "match no image: 'img33.png'"),
        (frame().rename(lambda name: "x" + name).to_csv(), "12 of the 12 names"),
        (frame().rename(lambda name: "x" + name[:-4]).to_csv(), "12 of the 12 names"),
        (frame().set_axis(["a/img1", "b/img1", *NAMES[2:]]).to_csv(), "would all stand for"),
        (frame().to_csv().replace(str(RATES[4, 1]), "#REF!"), "line 6: '#REF!'"),
        (by_name().set_axis(SHUFFLED).to_csv(index_label="Bild"), "'Bild' .*--names-key"),
        (two, "'early'.*'late'.*--responses-key"),
        (pickled, "cannot be read"),
        (rivals, "--names-key"),
    ]:
        with pytest.raises(ValueError, match=cause):
            paired(responses)
    np.testing.assert_array_equal(paired(two, key="late").trials[..., 0], RATES + 1)
    np.testing.assert_array_equal(paired(rivals, names_key="second").trials[::-1, :, 0], RATES)
    np.testing.assert_array_equal(paired(pickled, by_order=True).trials[..., 0], RATES)


def test_namesakes_need_their_folders(paired, tmp_path):
    names = ["cats/1.png", "cats/2.png", "dogs/1.png", "dogs/2.png"]
    images = save_images(tmp_path / "pets", names)
    table = pd.DataFrame(RATES[:4], names).iloc[::-1]
    np.testing.assert_array_equal(paired(table.to_csv(), images).trials[..., 0], RATES[:4])
    with pytest.raises(ValueError, match=r"match several images.*cats/2.png"):
        paired(table.rename(lambda name: name[5:]).to_csv(), images)


def test_numbers_of_neurons_are_not_taken_for_those_of_images(paired, tmp_path):
    images = save_images(tmp_path / "numbered", [f"{number:03}.png" for number in range(1, N + 1)])
    across = pd.DataFrame(RATES.T, [3, 9, 4, 7, 1]).to_csv()
    down = by_name().set_axis(SHUFFLED + 1).to_csv(index_label="image")
    for table in (across, down):
        np.testing.assert_array_equal(paired(table, images).trials[..., 0], RATES)


def test_responses_may_lie_among_the_images(paired, tmp_path):
    np.save(save_images(tmp_path, NAMES) / "r.npy", RATES)
    assert paired(tmp_path / "r.npy", tmp_path).image_names == NAMES


@pytest.mark.parametrize("ending", ["zip", "tar.gz"])
def test_archives(paired, folder, tmp_path, ending):
    path = tmp_path / "given" / f"images.{ending}"
    path.parent.mkdir()
    members = {f"set/{name}": name for name in sorted(NAMES)}
    members |= {"__MACOSX/set/img1.png": NAMES[0], "set/._img1.png": NAMES[0]}
    with zipfile.ZipFile(path, "w") if ending == "zip" else tarfile.open(path, "w:gz") as archive:
        for member, name in members.items():
            (archive.write if ending == "zip" else archive.add)(folder / name, member)
    assert paired(RATES, path).image_names == NAMES


def test_an_archive_writes_nothing_outside(folder, tmp_path):
    (scratch := tmp_path / "a" / "scratch").mkdir(parents=True)
    with zipfile.ZipFile(path := tmp_path / "images.zip", "w") as archive:
        archive.writestr("../../out.png", (folder / NAMES[0]).read_bytes())
    with pytest.raises(ValueError, match="lies outside"):
        open_shown(path, None, None, scratch, [])
    assert not list(tmp_path.rglob("*.png"))


def test_an_order_beside_the_responses_is_not_ignored(paired, tmp_path):
    scipy.io.savemat(tmp_path / "r.mat", {"resp": RATES[SHUFFLED], "perm": SHUFFLED + 1})
    with pytest.raises(ValueError, match="'perm' of .* has a value for each image"):
        paired(tmp_path / "r.mat")
    assert np.array_equal(paired(tmp_path / "r.mat", names_key="perm").trials[..., 0], RATES)


def test_names_in_an_hdf5_attribute(paired, tmp_path):
    with h5py.File(tmp_path / "r.h5", "w") as file:
        file["rates"] = RATES[SHUFFLED]
        file["rates"].attrs["image_names"] = [NAMES[number] for number in SHUFFLED]
    assert np.array_equal(paired(tmp_path / "r.h5").trials[..., 0], RATES)


def test_each_animal_has_its_own_neurons(paired):
    rows = [
        f"{name},a,{rates[column]},{animal},good"
        for name, rates in zip(NAMES, RATES)
        for column, animal in enumerate("AB")
    ]
    found = paired("\n".join(["image,neuron,count,animal,quality", *rows]))
    assert found.neuron_names == ["A a", "B a"] and "Not used: 'quality'." in found.notes
    assert np.array_equal(found.trials[..., 0], RATES[:, :2])


def test_covariates_are_not_neurons(paired):
    covariates = dict.fromkeys(["timestamp", "stim_onset", "pupil", "running_speed"], RATES[:, 0])
    assert paired(frame().assign(**covariates).to_csv()).neuron_names == NEURONS
