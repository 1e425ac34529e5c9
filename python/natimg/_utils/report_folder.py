"""A report's folder, which may hold the user's files too: which are ours, and replacing them."""

import hashlib
import json
import re
import warnings
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from natimg._utils.files import Outputs, check_writable, remove_partials

PAGE = "report.html"
_MANIFEST = ".natimg-report.json"
_FIGURES = "figures/"
_SIGNATURE = b'<p class="note">Made by natimg '
_CLOCK_SLACK = 2  # seconds; FAT keeps times no finer


def own_files(folder: Path) -> set[str]:
    """The files that natimg wrote here and that nobody has changed since, relative to `folder`."""
    if not (folder / _MANIFEST).is_file():
        return _named_by_the_page(folder)
    try:
        digests = dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (TypeError, ValueError):
        return _named_by_the_page(folder)
    return {
        name
        for name, digest in digests.items()
        if re.fullmatch(rf"({_FIGURES})?[\w-]+\.\w+", name)
        and (folder / name).is_file()
        and _digest((folder / name).read_bytes()) == digest
    }


def _named_by_the_page(folder: Path) -> set[str]:
    """Without a manifest, the proof is a page of ours, which was written after all it names."""
    if not (folder / PAGE).is_file() or _SIGNATURE not in (page := (folder / PAGE).read_bytes()):
        return set()
    names = [PAGE, "summary.json", "units.csv"]
    for figure in re.findall(rb'<figure id="([\w-]+)"', page):
        names += [f"{_FIGURES}{figure.decode()}.{kind}" for kind in ("pdf", "png")]
    if b"<title>natimg demo " in page:
        names += ["filters.png", "model.npz"]
    written = (folder / PAGE).stat().st_mtime + _CLOCK_SLACK
    present = [name for name in names if (folder / name).is_file()]
    return {name for name in present if (folder / name).stat().st_mtime <= written}


def check_report_folder(folder: Path) -> None:
    """Find out now if a report cannot be written there."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, and a report needs a folder")
    check_writable(nearest / PAGE)


def replace_report(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write the files, all or none. Ours are replaced; the user's are renamed if in the way."""
    ours = own_files(folder)
    digests = {name: _digest(content) for name, content in contents.items()}
    renamed = []
    with Outputs() as outputs:
        outputs.make_folder(folder / _FIGURES)
        for name in sorted(ours - contents.keys()):
            if name.startswith(_FIGURES):
                outputs.remove(folder / name)
            else:
                digests[name] = _digest((folder / name).read_bytes())
        for name, content in contents.items():
            path = folder / name
            if name not in ours and path.is_file():
                free = _free_name(path)
                outputs.move(path, free)
                renamed.append(f"{name} to {free.name}")
            with outputs.open(path, through_links=False) as file:
                file.write(content)
        with outputs.open(folder / _MANIFEST, through_links=False) as file:
            file.write(json.dumps(digests, indent=1).encode())
    for name in (*contents, _MANIFEST):
        remove_partials(folder / name)
    if renamed:
        warnings.warn(
            f"{len(renamed)} file(s) in {folder} were in the way, and natimg did not write them "
            f"as they are. They are kept, renamed: {', '.join(renamed)}",
            stacklevel=3,
        )


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
