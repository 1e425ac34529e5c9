"""Going on from the checkpoints of earlier versions, which had other defaults and read files
otherwise. It is applied once, as a checkpoint is read, so the rest of natimg knows only today's."""

import os
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from natimg._data.image_set import ImageSet, Part
from natimg._data.nodata import read_masked
from natimg._data.patches import READING, PatchStream
from natimg._io import van_hateren
from natimg._io.bands import Bands
from natimg._io.image_stack import Cache
from natimg._io.readers import is_picture, is_video
from natimg._train.fingerprints import differences
from natimg._utils.report_folder import PAGE

# For each earlier way of reading files, those that it passed over.
_UNREAD: dict[int, tuple[str, ...]] = {2: (".gif", ".webp")}
_UNREAD[1] = (*_UNREAD[2], ".apng", ".btf", ".dib", ".jfif", ".jpe", ".pam", ".pbm", ".pnm")
_FIRST_THREE_LAYER_DEFAULTS = {
    "noise_ratio": 6.0,
    "noise_ratio3": 15.0,
    "n_steps": 20_000,
    "batch_size": 256,
    "tidy_pools": False,
}


def former_settings(model: Any, fingerprint: dict[str, Any]) -> dict[str, Any]:
    """Those that a first-release checkpoint left at their defaults, as `model` does today."""
    if model.kind != "three-layer":
        return {}
    defaults = type(model)().get_params()
    return {
        name: former
        for name, former in _FIRST_THREE_LAYER_DEFAULTS.items()
        if fingerprint.get(name, former) == former and getattr(model, name) == defaults[name]
    }


def as_recorded_before(new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """The fingerprint `new`, with only what the version that wrote `old` would have recorded."""
    is_first_release = READING in new and READING not in old
    # A setting that is newer than the checkpoint cannot have changed.
    recorded = {
        name: value
        for name, value in new.items()
        if name in old
        or (name.startswith("data") and not (is_first_release and "data linked file" in name))
    }
    return recorded | ({READING: old[READING]} if READING in old else {})


def was_misread(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """With the same files, and no arrays to choose among, only our reading can differ."""
    sources = [Path(name) for name in old if name.startswith(("data file", "data array"))]
    return (
        old.get(READING) != new.get(READING)
        and all(is_picture(path) or is_video(path) for path in sources)
        and differences(old, as_recorded_before(new, old)) == ["data layout has changed"]
    )


def as_read_before(samples: Any, fingerprint: dict[str, Any]) -> Any:
    """A stream with the patches that it had. `fingerprint` is the checkpoint's."""
    way = fingerprint.get(READING, 1)
    if not (fingerprint and isinstance(samples, PatchStream)) or way not in _UNREAD:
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
    elif stack.metadata.array and n_channels == 1:  # a second or fourth channel was alpha
        stack = replace(stack, bands=Bands.of_picture(stack.bands.count))
    elif isinstance(path, Path) and is_picture(path) and stack.count > 1:
        with path.open("rb") as file:  # a GIF or WebP under another suffix gave its first frame
            stack = replace(stack, count=1) if file.read(4) in (b"GIF8", b"RIFF") else stack
    return replace(part, stack=stack)
