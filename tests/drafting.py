"""Rendering is most of a report's time, so most tests make do with less of it."""

import importlib
import os
from contextlib import contextmanager

import pytest
from matplotlib.figure import Figure

import natcore
from natimg._report import rendering
from natimg.analysis._cortex import comparison
from natimg.analysis._cortex.textures import stand_in_textures


def ignore(*arguments):
    pass


@contextmanager
def drafting(config, *, is_drawn):
    """Reports draw their figures coarsely and without arranging the panels, or only build them.

    Their PDF files are stand-ins, and their chains and textures are few. --full-size undoes this.
    """
    with pytest.MonkeyPatch.context() as patch, natcore.threads(1):
        if not config.getoption("full_size"):
            for module in ["natimg._cli.demo", "natimg._cli.sample"]:
                importlib.import_module(module)  # or it would keep the stand-in as its `rendered`
            patch.setattr(rendering, "_DPI", 50)
            patch.setattr(rendering, "rendered", lambda *_: os.urandom(16))
            patch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", ignore)
            patch.setattr("natimg._report.model_figures._N_MOVES", 40)
            patch.setattr("natimg.analysis._cortex.textures._N_CROPS", 10)
            patch.setattr(comparison, "stand_in_textures", lambda: stand_in_textures()[4::5])
            if not is_drawn:
                render = rendering.render
                patch.setattr(rendering, "render", lambda figure: render(blank_for(figure)))
        yield


def blank_for(figure):
    return Figure((1, 1)) if isinstance(figure, Figure) else figure
