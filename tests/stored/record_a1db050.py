"""Made the files in a1db050/, with that commit on the path and never with later code:

    make build/commit-a1db050
    PYTHONPATH=build/commit-a1db050 .venv/bin/python tests/stored/record_a1db050.py

It refuses to replace them. They stand for files that users have, which nobody makes again.
"""

import pickle
import signal
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest import mock

import av
import h5py
import numpy as np
import skimage.data
import tifffile
from natimg._training.stage import Schedule
from PIL import Image
from scipy.io import savemat

import natcore
import natimg
from natimg._cli.main import main as command

sys.path.insert(0, str(Path(__file__).parents[1]))

import stored_a1db050 as stored
from stored_a1db050 import FOLDER


def write_pictures():
    photo = skimage.data.astronaut()[40:232:2, 130:322:2]
    np.save(FOLDER / "photo.npy", photo)
    (FOLDER / "folder").mkdir()
    for number, suffix in enumerate(("png", "webp", "gif", "bmp")):
        gray = np.rot90(photo[::2, ::2, 1], number)
        Image.fromarray(gray).save(FOLDER / f"folder/{number}.{suffix}")

    formats, small = FOLDER / "formats", photo[::4, ::4]
    formats.mkdir()
    for suffix in ("png", "jpg", "ppm"):
        Image.fromarray(small).save(formats / f"a.{suffix}")
    tifffile.imwrite(formats / "a.tif", small)
    np.save(formats / "a.npy", small[..., 0])
    np.savez(formats / "a.npz", images=small[..., 1])
    savemat(formats / "a.mat", {"images": small[..., 2]})
    with h5py.File(formats / "a.h5", "w") as file:
        file["images"] = small[..., 0]
    with av.open(formats / "a.mkv", "w") as video:
        stream = video.add_stream("ffv1", 25, width=24, height=24, pix_fmt="gray")
        for channel in range(3):
            frame = av.VideoFrame.from_ndarray(small[..., channel].copy(), "gray")
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


def record_models(results):
    for name in stored.FITS:
        model, samples = stored.unfitted(name)
        model.fit(samples).save(FOLDER / f"{name}.npz")
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        results |= {f"{name}/{key}": array for key, array in stored.results(name, model).items()}
    features = natimg.ImageFeatures(natimg.load(FOLDER / "deep.npz"), layer=2, stride=3)
    features.fit([stored.photo()[..., 1]])
    (FOLDER / "image-features.pickle").write_bytes(pickle.dumps(features, protocol=4))
    results["image-features/transform"] = stored.results("image-features", features)["transform"]


def record_other_pickles(results):
    for name in ("deep", "deep-learned"):
        stack = natimg.load(FOLDER / f"{name}.npz").to_stack()
        results[f"{name}/in C"] = natcore.log_density(stack, stored.c_samples(stack.n_inputs))
    stack = natimg.load(FOLDER / "deep.npz").to_stack()
    (FOLDER / "stack.pickle").write_bytes(pickle.dumps(stack, protocol=4))
    rows = stored.samples_for("deep").reshape(-1, 36) / 255
    results["stack/log_density"] = natcore.log_density(stack, rows)
    images = natimg.load_images([FOLDER / "formats", stored.photo()[:20, :20, 0]], video=True)
    stream = natimg.PatchStream(images, 200, 4, rng=0)
    with (FOLDER / "stream.pickle").open("xb") as file:
        stored.Pickler(file, protocol=4).dump(stream)
    results["stream/patches"] = stream[np.arange(200)]


def record_checkpoint(name):
    real, steps = Schedule.pace, count(1)

    def interrupting(*arguments):
        if next(steps) == stored.STOPS[name]:
            signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    model, samples = stored.unfitted(name)
    with mock.patch.object(Schedule, "pace", interrupting), suppress(KeyboardInterrupt):
        model.fit(samples, checkpoint=FOLDER / f"{name}.checkpoint")
        sys.exit(f"the fit of {name} was not stopped")


def main():
    FOLDER.mkdir()
    write_pictures()
    results = {}
    record_models(results)
    record_other_pickles(results)
    np.savez_compressed(FOLDER / "results.npz", **results)
    model, stream = stored.fit_of_folder()
    model.fit(stream).save(FOLDER / "folder.npz")
    for name in stored.STOPS:
        record_checkpoint(name)
    for name in stored.EXPORTS:
        out = FOLDER / name
        command(["export", str(out.with_suffix(".npz")), "--out", str(out)])


if __name__ == "__main__":
    main()
