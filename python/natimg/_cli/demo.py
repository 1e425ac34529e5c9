"""natimg demo"""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import skimage.data

from natimg import analysis, plot
from natimg._base.report_folder import PAGE, check_report_folder, replace_report
from natimg._base.types import Array
from natimg._cli.inputs import say
from natimg._cli.presets import PRESETS
from natimg._data.loading import load_images
from natimg._data.patches import PatchStream
from natimg._models.estimator import Estimator
from natimg._report.figures import on_sheet
from natimg._report.page import compose_report
from natimg._report.rendering import rendered
from natimg.analysis._summary import N_PATCHES

# These come with scikit-image; its other pictures must be downloaded.
_PHOTOGRAPHS = ("camera", "chelsea", "coffee", "astronaut", "grass", "gravel", "brick")


def demo(arguments: Namespace) -> None:
    folder: Path = arguments.out
    check_report_folder(folder)
    images = load_images(_photographs())
    preset = PRESETS[arguments.model, "quick"]
    train = PatchStream(images, preset.n_patches, preset.patch_size, rng=0, part="train")
    held_out = PatchStream(images, N_PATCHES, preset.patch_size, rng=0, part="held-out")
    model = preset.estimator(**preset.parameters, random_state=0, verbose=not arguments.quiet)
    model.fit(train, validation=held_out)

    say(arguments, "analysing the model")
    source = "held-out strips of scikit-image's sample photographs"
    _, report = compose_report(model, held_out, "natimg demo", source)
    filters = rendered(on_sheet(plot.pools, model, analysis.fit_gabors(model)), "png")
    replace_report(folder, {"model.npz": _saved(model), "filters.png": filters, **report})
    say(arguments, f"wrote {folder / PAGE}, with model.npz and filters.png beside it")


def _photographs() -> list[Array]:
    left_view, *_ = skimage.data.stereo_motorcycle()
    return [*(getattr(skimage.data, name)() for name in _PHOTOGRAPHS), left_view]


def _saved(model: Estimator) -> bytes:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model.npz")
        model.save(path)
        return path.read_bytes()
