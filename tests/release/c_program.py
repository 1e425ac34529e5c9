"""Builds program.c against the release's header, and links it to the installed natcore."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import natcore
from release.records import STORED

_PROJECT = """project('program', 'c', default_options: ['buildtype=release'])
natcore = dependency('natcore', fallback: 'natcore')
executable('program', 'program.c', dependencies: natcore)
"""


def _run(folder, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(folder):
    shutil.copy(Path(__file__).with_name("program.c"), folder)
    shutil.copy(STORED / "natcore.h", folder / "released_natcore.h")
    shutil.copytree(natcore.get_subproject(), folder / "subprojects/natcore")
    (folder / "meson.build").write_text(_PROJECT)
    # Less optimisation builds sooner, and leaves the interface as it is.
    _run(folder, "meson", "setup", "build", "-Dc_args=-Og")
    _run(folder, "meson", "compile", "-C", "build")
    return folder / "build/program"


def results(program, name):
    """The arrays that the program prints for a stored network, by their labels."""
    printed = _run(program.parent, program, STORED / f"{name}.network")
    lines = (line.split(":") for line in printed.splitlines())
    return {label: np.array(numbers.split(), float) for label, numbers in lines}
