import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import natcore
import natimg
from natimg._cli.main import main
from natimg._data.rows import Rows
from natimg._train.checkpoint import Progress
from natimg._train.loader import BatchLoader
from natimg._train.run import Run

SIZES = "--patch-size 8 --patches 20000 --components 40 --filters 30 --pools 12 --outputs 6"


def after(monkeypatch, kernel, n_calls, action):
    """Do something in the middle of one of a kernel's calls. Returns the list of its calls."""
    real, calls = getattr(natcore, kernel), []

    def counted(*arguments, **options):
        result = real(*arguments, **options)
        calls.append(kernel)
        if len(calls) == n_calls + 1:
            action(result)
        return result

    monkeypatch.setattr(natcore, kernel, counted)
    return calls


def broken_and_unbroken(make, data, path, monkeypatch, kernel, n_calls):
    """Fits with and without an interruption, and how many of the kernel's calls were repeated."""
    with monkeypatch.context() as patch:
        unbroken_calls = after(patch, kernel, -1, None)
        unbroken = make().fit(data)
    calls = after(monkeypatch, kernel, n_calls, interrupt)
    with pytest.raises(KeyboardInterrupt):
        make().fit(data, checkpoint=path)
    resumed = make().fit(data, checkpoint=path, resume=True)
    assert resumed.history_ == unbroken.history_
    return resumed, unbroken, len(calls) - len(unbroken_calls)


def interrupt(_):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("kernel", "n_calls", "n_repeated", "memory_mb"),
    # The start by ICA is one piece of work; a step that has begun to move the weights is finished.
    [
        ("ica_sums", 3, 4, 0.3),
        ("nce", 70, 1, 0.3),
        ("adam_step", 301, 0, 1500),
        ("nce", 290, 1, 1500),
        ("nce", 290, 1, 0.3),
    ],
)
def test_resuming_goes_on_where_it_stopped_and_gives_the_same_bits(
    small, patches, tmp_path, monkeypatch, kernel, n_calls, n_repeated, memory_mb
):
    handler = signal.getsignal(signal.SIGINT)
    resumed, unbroken, repeated = broken_and_unbroken(
        lambda: small(memory_mb=memory_mb), patches, tmp_path / "run", monkeypatch, kernel, n_calls
    )
    assert repeated == n_repeated
    assert_array_equal(resumed.weights3_, unbroken.weights3_)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("settings", "kernel", "most_repeated"),
    [
        ({}, "score_matching", 1),
        ({"estimator": "nce"}, "nce", 1),
        ({"estimator": "nce", "optimizer": "lbfgs"}, "nce", 20),  # a stage is one piece of work
    ],
)
def test_two_layer_models_resume_too(
    patches, tmp_path, monkeypatch, settings, kernel, most_repeated
):
    def make():
        return natimg.TwoLayerModel(10, n_steps=30, random_state=0, verbose=False, **settings)

    resumed, unbroken, repeated = broken_and_unbroken(
        make, patches[:2000], tmp_path / "run", monkeypatch, kernel, 46
    )
    assert repeated <= most_repeated
    assert_array_equal(resumed.weights2_, unbroken.weights2_)


@pytest.mark.filterwarnings("ignore:layer . has not learned")
@pytest.mark.parametrize(
    ("settings", "kernel", "n_calls", "n_repeated"),
    [
        ({}, "nce", 23, 1),  # in layer 3
        ({"gain_control": "learned"}, "nce", 50, 1),  # in all layers together
        ({"estimator": "dsm", "learn_nonlinearity": "together"}, "score_matching", 40, 1),
    ],
)
def test_deep_models_resume_too(
    patches, tmp_path, monkeypatch, settings, kernel, n_calls, n_repeated
):
    def make():
        return natimg.DeepModel(
            (12, 6, 5, 3), 16, n_steps=40, random_state=0, verbose=False, **settings
        )

    resumed, unbroken, repeated = broken_and_unbroken(
        make, patches[:3000], tmp_path / "run", monkeypatch, kernel, n_calls
    )
    assert repeated == n_repeated
    assert_array_equal(resumed.stack_.flatten(), unbroken.stack_.flatten())


def test_a_run_resumes_on_other_threads_with_the_same_bits(small, patches, tmp_path, monkeypatch):
    unbroken = small().fit(patches)
    after(monkeypatch, "nce", 70, interrupt)
    with natcore.threads(1), pytest.raises(KeyboardInterrupt):
        small().fit(patches, checkpoint=tmp_path / "run")
    with natcore.threads(5), warnings.catch_warnings():
        warnings.filterwarnings("error", "the checkpoint was made with")
        resumed = small().fit(patches, checkpoint=tmp_path / "run", resume=True)
    assert_array_equal(resumed.weights3_, unbroken.weights3_)


def test_changes_are_refused_by_name(small, patches, tmp_path, monkeypatch):
    after(monkeypatch, "nce", 20, interrupt)
    with pytest.raises(KeyboardInterrupt):
        small().fit(patches, checkpoint=tmp_path / "run")
    saved, other = (tmp_path / "run").read_bytes(), patches.copy()
    other[12_345, 0, 0] += 0.01
    with pytest.raises(ValueError, match="n_pools was 12 and is now 9"):
        small(n_pools=9).fit(patches, checkpoint=tmp_path / "run", resume=True)
    with pytest.raises(ValueError, match="data has changed"):
        small().fit(other, checkpoint=tmp_path / "run", resume=True)
    with pytest.raises(FileExistsError, match="unfinished run"):
        small().fit(patches, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == saved


def test_divergence_and_a_full_disk_leave_a_good_checkpoint(small, patches, tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "run", "checkpoint_interval": 1e-9, "resume": True}

    def fill_the_disk(_):
        def full(_):
            raise OSError(28, "No space left on device")

        patch.setattr("os.fsync", full)

    def poison(loss):
        loss.gradient[:] = np.nan

    for action, error in ((poison, FloatingPointError), (fill_the_disk, OSError)):
        with monkeypatch.context() as patch, pytest.raises(error, match="diverged|No space"):
            after(patch, "nce", 12, action)
            small().fit(patches, **options)
        stored = Progress.load(tmp_path / "run").results["layers 1-2"]
        assert stored["step"] > 0 and np.isfinite(stored["parameters"]).all()
    assert_array_equal(
        small().fit(patches, checkpoint=tmp_path / "run", resume=True).weights3_,
        small().fit(patches).weights3_,
    )


def test_batches_of_sorted_data_are_mixed_within_the_budget():
    classes = np.repeat(np.arange(10, dtype=np.float32), 20_000)
    rows = Rows(np.column_stack([classes, np.arange(200_000)]))
    loader = BatchLoader(
        Run(0, memory_mb=0.32), "test", rows, lambda x: x, width=2, n_steps=1000, batch_size=200
    )
    seen = []
    for step in range(1000):
        pool, index = loader[step]
        assert pool.nbytes <= 0.32e6 and len(np.unique(pool[index, 0])) == 10
        seen.append(pool[index, 1])
    assert len(np.unique(seen)) == 200_000


def test_a_streamed_fit_is_as_good(small, patches, unseen, tmp_path):
    np.save(tmp_path / "sorted.npy", patches[np.argsort(patches.std(axis=(1, 2)))])
    mapped = np.load(tmp_path / "sorted.npy", mmap_mode="r")
    streamed, whole = (
        small(n_steps=600, memory_mb=mb).fit(mapped, validation=unseen) for mb in (0.5, 1500)
    )
    errors = [
        [record["held_out_error"] for record in model.history_ if record["step"] == 600]
        for model in (streamed, whole)
    ]
    assert errors[0] and errors[0] == pytest.approx(errors[1], abs=0.015)


def test_signals_and_kill_from_the_command_line(photo_folder, tmp_path, capsys):
    def command(name, folder=photo_folder):
        options = (
            f"{SIZES} --steps 2500 --set n_steps3=200 --checkpoint-interval 0.05 --quiet --resume"
        )
        return [
            sys.executable,
            "-m",
            "natimg",
            "fit",
            folder,
            "--out",
            tmp_path / name,
            *options.split(),
        ]

    def in_this_process(*arguments):
        return main([str(word) for word in command(*arguments)[3:]])

    assert in_this_process("unbroken.npz") == 0
    checkpoint = tmp_path / "m.npz.checkpoint"
    for number in (signal.SIGKILL, signal.SIGTERM):
        before = checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
        with subprocess.Popen(command("m.npz"), stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None and (
                not checkpoint.exists() or checkpoint.stat().st_mtime_ns == before
            ):
                time.sleep(0.01)
            time.sleep(0.1)
            process.send_signal(number)
            message = process.communicate()[1]
        if number == signal.SIGTERM:
            assert process.returncode == 143 and "To go on" in message and "--resume" in message
        assert checkpoint.exists()
    assert in_this_process("m.npz", photo_folder / "0.png") == 1
    assert "1.png is missing" in capsys.readouterr().err
    # So that a run which started again from nothing would not end as the unbroken one did.
    progress = Progress.load(checkpoint)
    progress.history.insert(0, {"stage": "marker", "step": 0})
    progress.save(tmp_path / "marked.npz.checkpoint")
    assert in_this_process("marked.npz") == 0
    assert natimg.load(tmp_path / "marked.npz").history_[0]["stage"] == "marker"
    assert in_this_process("m.npz") == 0
    assert (tmp_path / "m.npz").read_bytes() == (tmp_path / "unbroken.npz").read_bytes()
    assert not list(tmp_path.glob("*checkpoint*"))


def test_a_resumed_command_keeps_its_number_of_patches(photo_folder, tmp_path, monkeypatch):
    """The default number may have changed since the run began."""
    fit = ["fit", str(photo_folder), "--out", str(tmp_path / "m.npz"), *SIZES.split()]
    fit += ["--steps", "100", "--set", "n_steps3=50", "--quiet", "--resume"]
    after(monkeypatch, "nce", 20, interrupt)
    assert main(fit) != 0
    assert main([word for word in fit if word not in ("--patches", "20000")]) == 0
