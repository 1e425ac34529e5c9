"""The entry point: runs a command, and turns failures into messages."""

import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from natimg._cli.parser import build_parser

_MODULES = {"denoise": "restore", "inpaint": "restore"}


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
        advice = ""
        if checkpoint := getattr(stop, "checkpoint", None):
            again = shlex.join(["natimg", *argv, *["--resume"] * ("--resume" not in argv)])
            advice = f"; saved {checkpoint}. To go on:\n  {again}"
        print(f"\nnatimg: stopped{advice}", file=sys.stderr)
        return 128 + getattr(stop, "number", 2)
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        cause = "out of memory: " * isinstance(error, MemoryError)
        print(f"natimg: error: {cause}{error}", file=sys.stderr, flush=True)
        _end_other_ranks(arguments)
        return 1
    except Exception:
        if getattr(arguments, "comm", None):
            sys.excepthook(*sys.exc_info())
            _end_other_ranks(arguments)
        raise
    return 0


def _run(arguments: Namespace) -> None:
    import natcore

    module = import_module(f"natimg._cli.{_MODULES.get(arguments.command, arguments.command)}")
    with natcore.threads(arguments.threads or 0):
        getattr(module, arguments.command)(arguments)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"natimg: warning: {message}", file=sys.stderr)


def _end_other_ranks(arguments: Namespace) -> None:
    if comm := getattr(arguments, "comm", None):
        comm.Abort(1)
