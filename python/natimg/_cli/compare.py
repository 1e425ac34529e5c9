"""natimg compare"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from natimg._cli.inputs import (
    name_of_data,
    name_on_page,
    open_data_for,
    open_vectors,
    patch_cutter,
    say,
)
from natimg._cli.outputs import check_outputs
from natimg._data.frame_source import open_like
from natimg._data.geometry import RGB
from natimg._data.image_set import ImageSet
from natimg._data.samples import SAMPLE_PHOTOGRAPHS, sample_photographs
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import inner_model
from natimg._report.comparison import MOST_MODELS, Candidate, compose_comparison
from natimg._utils.files import replacing


def compare(arguments: Namespace) -> None:
    paths, out = arguments.models, arguments.out
    if not 2 <= len(paths) <= MOST_MODELS:
        raise ValueError(f"compare takes from 2 to {MOST_MODELS} models, and got {len(paths)}")
    if out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{out} must end in .html")
    check_outputs(arguments)
    candidates = [_candidate(arguments, path, name_on_page(path, paths)) for path in paths]
    say(arguments, f"analyzing {len(paths)} models")
    has_patches = any(each.model.geometry_ is not None for each in candidates)
    source = name_of_data(arguments, has_patches) if arguments.data else SAMPLE_PHOTOGRAPHS
    page = compose_comparison(candidates, source)
    with replacing(out) as file:
        file.write(page)
    say(arguments, f"wrote {out}")


def _candidate(arguments: Namespace, path: Path, name: str) -> Candidate:
    saved = load_or_pretrained(path)
    model = inner_model(saved)
    patch = model.geometry_
    if not arguments.data and (patch is None or patch.frames > 1 or patch.channels not in (1, RGB)):
        raise ValueError(f"{path} does not take photographs: give it samples with --data")
    if patch is None:
        vectors = open_vectors(arguments)
        return Candidate(name, saved, lambda _: vectors)
    return Candidate(name, saved, patch_cutter(model, _images(arguments, model, path), arguments))


def _images(arguments: Namespace, model: Any, path: Path) -> ImageSet:
    if arguments.data:
        return open_data_for(model, arguments, path)
    return open_like(
        sample_photographs(in_rgb=model.geometry_.channels > 1), model.geometry_, model.reading_
    )
