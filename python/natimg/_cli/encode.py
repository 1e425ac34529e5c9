"""natimg encode"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from natimg._cli.inputs import name_on_page, say
from natimg._report.encoding import write_encoding_report
from natimg._utils.report_folder import PAGE

_PASSED_ON = (
    *("images_key", "images_axes", "responses_key", "responses_axes", "names_key", "by_order"),
    *("layers", "readout", "grid", "folds", "pixels_per_degree", "resolution"),
)


def encode(arguments: Namespace) -> None:
    found = write_encoding_report(
        _by_name(arguments.models),
        arguments.images,
        arguments.responses,
        arguments.out,
        size=_one_or_two("--size", arguments.size),
        crop=_one_or_two("--crop", arguments.crop),
        center=tuple(arguments.center),
        n_optimal=arguments.optimal,
        rng=arguments.seed,
        verbose=not arguments.quiet,
        **{name: getattr(arguments, name) for name in _PASSED_ON},
    )
    if not arguments.quiet:
        print(found, flush=True)
    say(arguments, f"wrote {arguments.out / PAGE}, with scores.csv and neurons.csv")


def _by_name(paths: list[Path]) -> dict[str, Path]:
    names = [name_on_page(path, paths) for path in paths]
    return {
        f"{name} ({place})" if names.count(name) > 1 else name: path
        for place, (name, path) in enumerate(zip(names, paths), 1)
    }


def _one_or_two(flag: str, numbers: list[float] | None) -> Any:
    if numbers is None:
        return None
    if len(numbers) > 2:
        raise ValueError(f"{flag} takes a side, or a height and a width; got {numbers}")
    return numbers[0] if len(numbers) == 1 else tuple(numbers)
