"""A process that is ended leaves no workers, no partial files, and no lock in the way."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from natimg._utils import files

fcntl = pytest.importorskip("fcntl")

RENDERING = """
import natcore
from matplotlib.figure import Figure
from natimg._report.rendering import Renderer

with natcore.threads(2), Renderer() as renderer:
    renderer.submit([("", "", "", Figure())])[0].picture()
    print("ready", flush=True)
    signal.pause()
"""
WRITING = """
from natimg._utils.files import Outputs

with Outputs() as outputs:
    for name in ("old", "new"):
        with outputs.open(name) as file:
            file.write(b"after")
    print("ready", flush=True)
    signal.pause()
"""
CLAIMING = """
import errno, fcntl, socket
from natimg._utils import files

def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock, files._LEASE_SECONDS = flock, 0.6
socket.gethostname = lambda own=socket.gethostname(): %r or own
with files.claiming("m.npz"):
    print("ready", flush=True)
    signal.pause()
"""


@contextmanager
def running(script, folder):
    command = [sys.executable, "-c", "import signal" + script]
    options = {"cwd": folder, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_parent(number, tmp_path):
    with running(RENDERING, tmp_path) as process:
        process.send_signal(number)
        process.communicate(timeout=30)  # the workers hold this pipe open while they live
        assert process.returncode in (128 + number, -number)


def test_sigterm_leaves_no_partial_files(tmp_path):
    (tmp_path / "old").write_bytes(b"before")
    with running(WRITING, tmp_path) as process:
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("old", b"before")]


@pytest.mark.parametrize("machine", ["", "another-node"])
def test_without_flock_only_a_live_writer_is_in_the_way(machine, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(files, "_LEASE_SECONDS", 0.6)
    with (
        running(CLAIMING % machine, tmp_path),
        pytest.raises(FileExistsError, match="another process is writing"),
        files.claiming(tmp_path / "m.npz"),
    ):
        pass
    with files.claiming(tmp_path / "m.npz"):
        pass
    assert not list(tmp_path.iterdir())
