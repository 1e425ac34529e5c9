"""Images as the first release read them, so that its checkpoints go on with the same patches.

It sorted names by their bytes, kept van Hateren's border, and passed over some files.
"""

import os
from collections.abc import Collection
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from natimg._base.report_folder import PAGE
from natimg._data.filetypes import van_hateren
from natimg._data.images import ImageSet, Part
from natimg._data.patches import PatchStream
from natimg._data.stack import Cache

_UNREAD_THEN = (".apng", ".btf", ".dib", ".jfif", ".jpe", ".pam", ".pbm", ".pnm")


def as_first_read(samples: Any, fingerprint: Collection[str]) -> Any:
    """`fingerprint` is the checkpoint's, which names the files that were read."""
    if not isinstance(samples, PatchStream):
        return samples
    images = samples._images
    parts = [part for part in images._parts if not _was_passed_over(part, fingerprint)]
    parts = [_with_border(part) for part in sorted(parts or images._parts, key=_by_bytes)]
    stream = copy(samples)
    cache = Cache(images._cache.capacity)
    stream._spread_over(ImageSet(parts, images._reading, cache, images._channels))
    return stream


def _was_passed_over(part: Part, fingerprint: Collection[str]) -> bool:
    path, name, _ = part.origin
    if not isinstance(path, Path) or f"data {name}" in fingerprint:
        return False
    is_beside_a_report = any((folder / PAGE).exists() for folder in path.parents)
    return is_beside_a_report or path.suffix.lower() in _UNREAD_THEN


def _by_bytes(part: Part) -> tuple[int, list[bytes]]:
    return part.origin.position, os.fsencode(part.origin.name).split(os.fsencode(os.sep))


def _with_border(part: Part) -> Part:
    path = part.origin.content
    if isinstance(path, Path) and path.suffix.lower() in van_hateren.SUFFIXES:
        return replace(part, stack=van_hateren.van_hateren_stack(path, border=0))
    return part
