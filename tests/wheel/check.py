"""What an installed wheel must do. Run it with that environment's Python, outside the checkout."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

# Each runs on two threads of its own, and then all of them run again.
USES = {
    "natcore": """
import natcore
block = natcore.Block(x[:40], abs(x[:8, :40]), "root", x[:8, :0])
with natcore.threads(1):
    alone = natcore.log_density(block, x)
assert natcore.build_info().openmp == (sys.platform != "darwin")
assert natcore.build_info().threads == 2
assert (natcore.log_density(block, x) == alone).all()
""",
    "sklearn": """
from sklearn.cluster import KMeans
assert len(set(KMeans(4, n_init=1, random_state=0).fit_predict(x))) == 4
""",
    "torch": """
import torch
assert np.allclose(torch.tensor(x).exp().sum().item(), np.exp(x).sum())
""",
}
DATA = "import sys, numpy as np\nx = np.random.default_rng(0).standard_normal((5000, 64))\n"


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True, timeout=900).strip()


def check_instruction_sets():
    script = "import natcore; print(natcore.build_info().isa)"
    best, least = python("-c", script), python("-c", script, NATCORE_ISA="portable")
    assert least == "portable" and best in ("avx2", "avx512", "neon"), (least, best)
    print(f"it chose {best} when it ran, and {least} when it was told to")


def check_beside_other_openmp():
    for order in permutations(USES):
        uses = "".join(USES[name] for name in order)
        python("-c", DATA + 2 * uses, OMP_NUM_THREADS="2")
        print("it works in the order", ", ".join(order))


def check_demo():
    with TemporaryDirectory() as folder:
        python("-m", "natimg", "demo", "--quiet", "--out", folder)
        summary = json.loads(Path(folder, "summary.json").read_text())
        assert summary["layer2_error"] < 0.3 and summary["cortex"]["layer3"]["scores"]
        assert "drawUnit" in Path(folder, "report.html").read_text("utf-8")
    print(f"the demo ran, to an error of {summary['layer2_error']:.2f}")


assert Path(find_spec("natimg").origin).is_relative_to(sys.prefix), "this is not the wheel's natimg"
check_instruction_sets()
check_beside_other_openmp()
check_demo()
