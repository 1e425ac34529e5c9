"""The container of models and checkpoints: arrays and a JSON header in one .npz, with no pickle."""

import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from natimg._utils.limits import MAX_MODEL_BYTES
from natimg._utils.types import PathLike

FORMAT_VERSION = 4  # the newest


def write_archive(
    file: BinaryIO,
    header: Mapping[str, Any],
    arrays: Mapping[str, Any],
    format_version: int,
    *,
    compress: bool,
) -> None:
    text = json.dumps({**header, "natimg_version": version("natimg")}, default=lambda n: n.item())
    members = {"format_version": format_version, "header": text, **arrays}
    (np.savez_compressed if compress else np.savez)(file, **members)


def read_archive(
    path: PathLike | BinaryIO, what: str
) -> tuple[int, dict[str, Any], dict[str, NDArray[Any]]]:
    """The format version, header and arrays of a file, which messages call a `what`."""
    with (
        Path(path).open("rb") if isinstance(path, str | os.PathLike) else nullcontext(path) as file
    ):
        try:
            with zipfile.ZipFile(file) as members:
                size = sum(member.file_size for member in members.infolist())
            if size > MAX_MODEL_BYTES:
                raise _Refusal(f"unpacks to {size:,} bytes; the limit is {MAX_MODEL_BYTES:,}")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                if "format_version" not in archive:
                    raise _Refusal(f"is not a natimg {what}: it has no format_version")
                if (found := int(archive["format_version"])) > FORMAT_VERSION:
                    raise _Refusal(
                        f"has format version {found}, and this natimg reads up to "
                        f"{FORMAT_VERSION}: upgrade natimg"
                    )
                arrays = {name: archive[name] for name in archive if name != "format_version"}
            return found, dict(json.loads(str(arrays.pop("header")))), arrays
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except Exception as error:  # zip, zlib, NumPy and JSON each have their own
            raise ValueError(f"{path} is damaged or is not a natimg {what}: {error}") from error


def is_archive(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as members:
        return {"format_version.npy", "header.npy"} <= set(members.namelist())
    return False


class _Refusal(Exception):
    pass
