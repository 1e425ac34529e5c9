"""natimg demo"""

from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from natimg import analysis, plot
from natimg._base.files import check_writable, replacing
from natimg._cli.inputs import say
from natimg._cli.presets import PRESETS
from natimg._data.images import load_images
from natimg._data.patches import PatchStream
from natimg._report.page import rendered, write_report
from natimg._report.plates import on_sheet
from natimg.analysis._summary import N_PATCHES

_PHOTOGRAPHS = "camera chelsea coffee astronaut grass gravel brick motorcycle_left"


def demo(arguments: Namespace) -> None:
    folder: Path = arguments.out
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder / "model.npz")
    shipped = Path(str(files("skimage") / "data"))
    images = load_images([shipped / f"{name}.png" for name in _PHOTOGRAPHS.split()])
    preset = PRESETS["three-layer", "quick"]
    train = PatchStream(images, preset.n_patches, preset.patch_size, rng=0, part="train")
    held_out = PatchStream(images, N_PATCHES, preset.patch_size, rng=0, part="held-out")
    model = preset.estimator(**preset.parameters, random_state=0, verbose=not arguments.quiet)
    model.fit(train, validation=held_out).save(folder / "model.npz")
    with replacing(folder / "filters.png") as file:
        file.write(rendered(on_sheet(plot.pools, model, analysis.fit_gabors(model)), "png"))
    say(
        arguments, f"saved {folder / 'model.npz'} and {folder / 'filters.png'}; analysing the model"
    )
    source = "held-out strips of scikit-image's sample photographs"
    write_report(model, held_out, folder, title="natimg demo", source=source)
    say(arguments, f"wrote {folder / 'report.html'}")
