"""natimg report"""

from argparse import Namespace
from typing import Any

from natimg._cli.inputs import (
    name_of_data,
    open_data_for,
    open_model,
    open_vectors,
    patch_cutter,
    say,
)
from natimg._report.page import write_report
from natimg._utils.report_folder import check_report_folder


def report(arguments: Namespace) -> None:
    check_report_folder(arguments.out)
    model = open_model(arguments.model)
    patches: Any
    if model.geometry_ is None:
        patches = open_vectors(arguments)
    else:
        images = open_data_for(model, arguments, arguments.model)
        patches = patch_cutter(model, images, arguments)(None)
    source = name_of_data(arguments, is_cut=model.geometry_ is not None)
    say(arguments, "analyzing the model")
    write_report(model, patches, arguments.out, title=arguments.model.name, source=source)
    say(arguments, f"wrote {arguments.out / 'report.html'}")
