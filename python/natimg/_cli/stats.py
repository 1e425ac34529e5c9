"""natimg stats"""

import warnings
from argparse import Namespace

from natimg._cli.inputs import name_of_data, open_data, say
from natimg._data.geometry import RGB, Geometry
from natimg._data.image_set import Reading
from natimg._report.statistics import LABELS, ImageStatistics, compose_statistics
from natimg._utils.report_folder import PAGE, check_report_folder, replace_report

_CACHE_MB = 256


def stats(arguments: Namespace) -> None:
    if arguments.out:
        check_report_folder(arguments.out)
    pixel = Geometry(rows=1, columns=1, channels=RGB) if arguments.color else None
    found = ImageStatistics(open_data(arguments, pixel, Reading(), _CACHE_MB))
    for fault in found.faults:
        warnings.warn(fault.message, stacklevel=1)
    for key, value in found.numbers().items():
        print(f"{LABELS[key]}: {'undefined' if value is None else value}")
    if arguments.out:
        replace_report(arguments.out, compose_statistics(found, name_of_data(arguments, False)))
        say(arguments, f"wrote {arguments.out / PAGE}")
