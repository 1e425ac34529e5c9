"""A Sphinx directive that writes the command reference from the parser and the presets."""

import argparse
import inspect
import textwrap
from collections.abc import Iterator

from sphinx.util.docutils import SphinxDirective

from natimg._cli.parser import build_parser
from natimg._cli.presets import COLOR_PRESETS, PRESETS, VIDEO_PRESETS

_SIZES = ("n_components", "n_filters", "n_pools", "n_outputs", "layers", "n_steps")


def _heading(title: str) -> str:
    return f"{title}\n{'-' * len(title)}\n"


def _commands() -> Iterator[str]:
    actions = build_parser()._actions
    (commands,) = (each for each in actions if isinstance(each, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        yield _heading(f"natimg {name}")
        yield ".. code-block:: text\n"
        yield textwrap.indent(parser.format_help(), "   ")


def _presets() -> Iterator[str]:
    yield _heading("Presets of natimg fit")
    yield "Color and video keep no more components than half of a patch's values.\n"
    yield ".. csv-table::\n   :delim: |\n   :header-rows: 1\n"
    yield "   Images|Model|Preset|Patches|Side|Settings"
    for images, presets in {
        "gray": PRESETS,
        "color": COLOR_PRESETS,
        "video": VIDEO_PRESETS,
    }.items():
        for (model, name), preset in sorted(presets.items()):
            defaults = inspect.signature(preset.estimator).parameters
            settings = {key: defaults[key].default for key in _SIZES if key in defaults}
            settings |= preset.parameters
            listed = ", ".join(f"{key}={value}" for key, value in settings.items())
            yield f"   {images}|{model}|{name}|{preset.n_patches:,}|{preset.patch_size}|{listed}"


class CommandReference(SphinxDirective):
    def run(self) -> list:
        text = "\n".join([*_commands(), *_presets()])
        return self.parse_text_to_nodes(text, allow_section_headings=True)
