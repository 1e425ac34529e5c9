"""Images as earlier versions read them, so that their checkpoints go on with the same patches."""

import os
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from natimg._base.report_folder import PAGE
from natimg._data.bands import Bands
from natimg._data.filetypes import van_hateren
from natimg._data.filetypes.table import is_picture
from natimg._data.images import ImageSet, Part
from natimg._data.nodata import read_masked
from natimg._data.patches import READING, PatchStream
from natimg._data.stack import Cache

# For each earlier way of reading files, those that it passed over.
_UNREAD: dict[int, tuple[str, ...]] = {2: (".gif", ".webp")}
_UNREAD[1] = (*_UNREAD[2], ".apng", ".btf", ".dib", ".jfif", ".jpe", ".pam", ".pbm", ".pnm")


def as_read_before(samples: Any, fingerprint: dict[str, Any]) -> Any:
    """`fingerprint` is the checkpoint's, which names the files that were read."""
    way = fingerprint.get(READING, 1)
    if not isinstance(samples, PatchStream) or way not in _UNREAD:
        return samples
    images = samples._images
    parts = [part for part in images._parts if not _was_passed_over(part, fingerprint, way)]
    parts = [_as_it_was(part, way, images._channels) for part in parts or images._parts]
    if way == 1:
        parts.sort(key=_by_bytes)
    stream = copy(samples)
    cache = Cache(images._cache.capacity)
    stream._spread_over(ImageSet(parts, images._reading, cache, images._channels))
    return stream


def _was_passed_over(part: Part, fingerprint: dict[str, Any], way: int) -> bool:
    path, name, _ = part.origin
    if not isinstance(path, Path) or f"data {name}" in fingerprint:
        return False
    is_beside_a_report = way == 1 and any((folder / PAGE).exists() for folder in path.parents)
    return is_beside_a_report or path.suffix.lower() in _UNREAD[way]


def _by_bytes(part: Part) -> tuple[int, list[bytes]]:
    return part.origin.position, os.fsencode(part.origin.name).split(os.fsencode(os.sep))


def _as_it_was(part: Part, way: int, n_channels: int) -> Part:
    path, stack = part.origin.content, part.stack
    if isinstance(stack.read, partial) and stack.read.func is read_masked:  # no-data was brightness
        stack = stack.read.args[0]
    if way == 1 and isinstance(path, Path) and path.suffix.lower() in van_hateren.SUFFIXES:
        with_border = partial(van_hateren._read, path, 0)
        stack = replace(stack, width=van_hateren._WIDTH, read=with_border)
    elif stack.notes.array and n_channels == 1:  # a second or fourth channel was alpha
        stack = replace(stack, bands=Bands.of_picture(stack.bands.count))
    elif isinstance(path, Path) and is_picture(path) and stack.count > 1:
        with path.open("rb") as file:  # a GIF or WebP under another suffix gave its first frame
            stack = replace(stack, count=1) if file.read(4) in (b"GIF8", b"RIFF") else stack
    return replace(part, stack=stack)
