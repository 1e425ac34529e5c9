"""What the user has said about files that could be read in several ways."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Listing = dict[str, tuple[Shape, np.dtype[Any]]]


class Ambiguous(ValueError):
    """A sound file that the user must say more about. It is never skipped as corrupt."""


@contextmanager
def naming(file: object, action: str = "read") -> Iterator[None]:
    """Put the file's name in the errors of a reader or writer."""
    try:
        yield
    except Ambiguous as error:
        raise Ambiguous(f"{file}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # every library has its own
        raise ValueError(f"cannot {action} {file}: {str(error) or type(error).__name__}") from error


@dataclass(frozen=True)
class ReadOptions:
    key: str | None = None
    axes: str | None = None
    row_length: int | None = None  # the pixels in the patches that are wanted
    color: bool = False  # so an array may have any number of channels
    video: bool = False  # so a folder's video files are wanted, beside its pictures
    to_write_back: bool = False  # so the file's metadata is wanted too

    def array(self, listing: Listing) -> str:
        """The name of the array to read."""
        usable = [
            name
            for name, (shape, dtype) in listing.items()
            if dtype.kind in "fiub" and sum(side > 1 for side in shape) > 1
        ]
        if self.key is not None and self.key.lstrip("/") in listing:
            return self.key.lstrip("/")
        if self.key is None and len(usable) == 1:
            return usable[0]
        found = ", ".join(f"{name!r} {listing[name][0]}" for name in usable or listing) or "nothing"
        if not usable:
            raise ValueError(f"it has no numeric array of images; it holds {found}")
        problem = "several arrays" if self.key is None else f"no array {self.key!r}, only"
        raise Ambiguous(f"it holds {problem}: {found}; choose with key= or --key")
