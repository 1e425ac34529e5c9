"""The entry point: runs a command, and turns failures into messages."""

import os
import shlex
import shutil
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from natimg._cli.parser import build_parser

_MODULES = dict.fromkeys(["denoise", "inpaint", "deblur", "upscale"], "restore")
_EXPECTED = (ValueError, OSError, FloatingPointError, ModuleNotFoundError)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        print("natimg", import_module("importlib.metadata").version("natimg"))
        return 0
    if arguments.command is None:
        parser.print_help()
        return 2
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(arguments)
    except KeyboardInterrupt as stop:
        _tell_of_stop(stop, arguments, argv)
        return 128 + getattr(stop, "number", signal.SIGINT)
    except Exception as error:
        if os.environ.get("NATIMG_TRACEBACK"):
            sys.excepthook(*sys.exc_info())
        print(f"natimg: error: {_cause(error)}", file=sys.stderr, flush=True)
        if comm := getattr(arguments, "comm", None):
            comm.Abort(1)  # or the other ranks would wait for this one
        return 1
    return 0


def _run(arguments: Namespace) -> None:
    import natcore

    module = import_module(f"natimg._cli.{_MODULES.get(arguments.command, arguments.command)}")
    with natcore.threads(arguments.threads or 0):
        getattr(module, arguments.command)(arguments)


def _cause(error: Exception) -> str:
    if isinstance(error, _EXPECTED):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory: {error}"
    return f"unexpected {type(error).__name__}: {error} (NATIMG_TRACEBACK=1 shows where)"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"natimg: warning: {message}", file=sys.stderr)


def _tell_of_stop(stop: KeyboardInterrupt, arguments: Namespace, argv: list[str]) -> None:
    comm = getattr(arguments, "comm", None)
    if comm and comm.Get_rank() > 0:
        return
    advice = ""
    if checkpoint := getattr(stop, "checkpoint", None):
        name, *rest = argv
        if not arguments.resume:
            rest.insert(0, "--resume")
        command = [*_program(), name, *rest]
        n_ranks = comm.Get_size() if comm else 1
        if n_ranks > 1:
            command = import_module("natimg._cli.cluster").launcher(n_ranks) + command
        advice = f"; saved {checkpoint}. To go on:\n  {shlex.join(command)}"
        if n_ranks > 1:
            advice += "\nIf you used another launcher, such as srun, put it in mpiexec's place."
    print(f"\nnatimg: stopped{advice}", file=sys.stderr, flush=True)


def _program() -> list[str]:
    """How to start this natimg, which need not be the one on the PATH."""
    found = shutil.which("natimg")
    if found and Path(found).parent == Path(sys.executable).parent:
        return ["natimg"]
    return [sys.executable, "-m", "natimg"]
