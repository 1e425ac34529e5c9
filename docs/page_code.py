"""The code on a page of the manual, as one Python script. The tests and figures.py run it."""

import re
import shlex
from pathlib import Path

_BLOCK = re.compile(r"```(python|sh)\n(.*?)```", re.S)
_IMPORT_MAIN = "from natimg._cli.main import main as natimg_main\n"


def script_of(page: Path) -> str:
    """A tutorial's `natimg` commands run too. On other pages they name files that do not exist."""
    parts = []
    for language, code in _BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            parts.append(code)
        elif page.parent.name == "tutorials":
            for arguments in re.findall(r"^natimg (.*)", code, re.M):
                parts.append(f"{_IMPORT_MAIN}assert natimg_main({shlex.split(arguments)}) == 0\n")
    return "\n".join(parts)
