"""Comparing the settings, data and code of two runs."""

import zlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

_MOST_LISTED = 8


def differences(
    old: dict[str, Any], new: dict[str, Any], wording: str = "was {} and is now {}"
) -> list[str]:
    changes = []
    for name in {**old, **new}:
        if name not in old or name not in new:
            changes.append(f"{name} is {'new' if name in new else 'missing'}")
        elif old[name] == new[name]:
            continue
        elif "data" in name or isinstance(old[name], list):  # checksums would tell nobody anything
            changes.append(f"{name} has changed")
        else:
            changes.append(f"{name} {wording.format(repr(old[name]), repr(new[name]))}")
    return changes


def listed(changes: list[str]) -> str:
    more = ["..."] if len(changes) > _MOST_LISTED else []
    return "; ".join(changes[:_MOST_LISTED] + more)


@cache
def _code_checksum() -> int:
    """Two checkouts can bear one version number."""
    value = 0
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        value = zlib.crc32(path.read_bytes(), value)
    return value


def versions() -> dict[str, str]:
    """Of all that decides which samples a rank draws, and what it does with them."""
    return {
        "natimg's version": f"{version('natimg')} ({_code_checksum():08x})",
        "NumPy's version": version("numpy"),
    }
