"""Finding the image that a name stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from natimg._io.readers import READERS, UNREAD

_MOST_LISTED = 5
_IMAGE = r"(im|img|image|stim|stimulus|stimuli|pic|picture|photo|file)s?"
_IDENTIFIER = r"[\W_]*(file)?[\W_]*(name|file|path|id|idx|index|indices|number|num|no|order)s?"
# Headings of columns, and names of variables, that say which image was shown.
IMAGE_HEADING = re.compile(rf"{_IMAGE}({_IDENTIFIER})?|f?names?|paths?", re.IGNORECASE)
IMAGE_LIST = re.compile(rf"(.*[\W_])?{_IMAGE}({_IDENTIFIER})?|(.*[./])?f?names?", re.IGNORECASE)


class _Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def of(cls, text: str) -> "_Name":
        path = PureWindowsPath(unicodedata.normalize("NFC", text.strip()))  # either slash
        folders = tuple(part.casefold() for part in path.parts[:-1])
        if path.suffix.lower() in READERS or path.suffix.lower() in UNREAD:
            return cls(folders, path.stem, path.suffix.lower())
        return cls(folders, path.name, "")

    @property
    def key(self) -> str:
        """Spreadsheets drop the zeros from 007, and Windows ignores case."""
        return (self.stem.lstrip("0") if self.stem.isdecimal() else self.stem).casefold()

    def shares_folders(self, other: "_Name") -> bool:
        return all(a == b for a, b in zip(reversed(self.folders), reversed(other.folders)))

    def agrees_with(self, other: "_Name") -> bool:
        has_two_suffixes = len({self.suffix, other.suffix} - {""}) > 1
        return self.stem == other.stem and self.shares_folders(other) and not has_two_suffixes


class NameIndex:
    """The names of the images, which are paths within their folder."""

    def __init__(self, names: Sequence[str]) -> None:
        self._texts, self._names = names, [_Name.of(name) for name in names]
        self._by_key: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(self._names):
            self._by_key[name.key].append(number)

    def candidates(self, text: str) -> list[int]:
        given = _Name.of(text)
        near = [n for n in self._by_key.get(given.key, []) if self._names[n].shares_folders(given)]
        exact = [n for n in near if self._names[n].agrees_with(given)]
        in_place = [n for n in exact if given.folders and self._names[n].folders]
        return in_place or exact or near

    def numbers(self, texts: Sequence[str], where: str) -> list[int]:
        """Each name's image. `where` says where the names are, for messages."""
        found = {text: self.candidates(text) for text in dict.fromkeys(texts)}
        if unknown := [text for text, own in found.items() if not own]:
            raise ValueError(
                f"{len(unknown)} of the {len(found)} names in {where} match no image: "
                f"{some(unknown)}. The images are {some(self._texts)}. To ignore the names, "
                "use by_order=True or --by-order"
            )
        if unclear := [text for text, own in found.items() if len(own) > 1]:
            rivals = some(self._texts[number] for number in found[unclear[0]])
            raise ValueError(
                f"{len(unclear)} name(s) in {where} match several images: {some(unclear)}. "
                f"The first could be {rivals}: add the folder or suffix to the names"
            )
        spellings: dict[int, list[str]] = defaultdict(list)
        for text, (number,) in found.items():
            if not all(_Name.of(text).agrees_with(_Name.of(each)) for each in spellings[number]):
                raise ValueError(
                    f"the different names {some([*spellings[number], text])} in {where} would "
                    f"all stand for the image {self._texts[number]!r}"
                )
            spellings[number].append(text)
        return [found[text][0] for text in texts]


def are_file_names(texts: Sequence[str]) -> bool:
    return any(_Name.of(text).suffix for text in texts)


def without_root(text: str) -> str:
    """Pages are shared, so they show no absolute path."""
    path = PureWindowsPath(text)
    return path.name if path.root else text


def some(texts: Iterable[str]) -> str:
    listed = list(texts)
    return ", ".join(map(repr, listed[:_MOST_LISTED])) + ", ..." * (len(listed) > _MOST_LISTED)
