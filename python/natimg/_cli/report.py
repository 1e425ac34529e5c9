"""natimg report"""

from argparse import Namespace
from typing import Any

from natimg._base.report_folder import check_report_folder
from natimg._cli.inputs import as_layered, open_data_for, open_vectors, say
from natimg._data.patches import PatchStream
from natimg._models.deep_prior import DeepPrior
from natimg._models.loading import load_or_pretrained
from natimg._report.page import write_report
from natimg.analysis._summary import N_PATCHES

_MOST_NAMES = 5


def report(arguments: Namespace) -> None:
    check_report_folder(arguments.out)
    model = load_or_pretrained(arguments.model)
    if not isinstance(model, DeepPrior):
        model = as_layered(model, arguments.model)
    source = ", ".join(path.absolute().name for path in arguments.data[:_MOST_NAMES])
    if len(arguments.data) > _MOST_NAMES:
        source += ", ..."
    patches: Any
    if (patch := model._geometry) is None:
        patches = open_vectors(arguments)
    elif patch.rows != patch.columns:
        raise ValueError("this model's patches are not square: call natimg.write_report with them")
    else:
        images = open_data_for(model, arguments)
        patches = PatchStream(
            images, N_PATCHES, patch.rows, rng=0, part=arguments.part, frames=patch.frames
        )
        if arguments.part == "held-out":
            source = f"the part of {source} that natimg fit holds out"
    say(arguments, "analysing the model")
    write_report(model, patches, arguments.out, title=arguments.model.name, source=source)
    say(arguments, f"wrote {arguments.out / 'report.html'}")
