"""natimg demo"""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from natimg import analysis, plot
from natimg._cli.inputs import say
from natimg._cli.presets import PRESETS
from natimg._data.loading import load_images
from natimg._data.patches import PatchStream
from natimg._data.samples import SAMPLE_PHOTOGRAPHS, sample_photographs
from natimg._models.estimator import Estimator
from natimg._report.figures import on_sheet
from natimg._report.page import compose_report
from natimg._report.rendering import rendered
from natimg._utils.report_folder import PAGE, check_report_folder, replace_report
from natimg.analysis._summary import N_PATCHES


def demo(arguments: Namespace) -> None:
    folder: Path = arguments.out
    check_report_folder(folder)
    images = load_images(sample_photographs())
    preset = PRESETS[arguments.model, "quick"]
    train = PatchStream(images, preset.n_patches, preset.patch_size, rng=0, part="train")
    held_out = PatchStream(images, N_PATCHES, preset.patch_size, rng=0, part="held-out")
    model = preset.estimator(**preset.parameters, random_state=0, verbose=not arguments.quiet)
    model.fit(train, validation=held_out)

    say(arguments, "analyzing the model")
    source = f"held-out strips of {SAMPLE_PHOTOGRAPHS}"
    _, report = compose_report(model, held_out, "natimg demo", source)
    filters = rendered(on_sheet(plot.pools, model, analysis.fit_gabors(model)), "png")
    replace_report(folder, {"model.npz": _saved(model), "filters.png": filters, **report})
    say(arguments, f"wrote {folder / PAGE}, with model.npz and filters.png beside it")
    say(arguments, f"open it in a browser: {(folder / PAGE).resolve().as_uri()}")


def _saved(model: Estimator) -> bytes:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model.npz")
        model.save(path)
        return path.read_bytes()
