"""Print pytest-benchmark's results as Markdown tables, and save them beside the results."""

import json
import sys
from pathlib import Path

import numpy as np

TIME_TO_LOSS_TARGET = 3
TARGETS = {
    "nce_step": 2,
    "deep_step": 2,
    "prior_step": 2,
    "forward": 2,
    "feature_maps": 2,
    "feature_maps_fourier": None,
    "hierarchy_maps": 1.5,
    "score_matching": 3,
    "score_matching_sparse": None,
    "gabor_grid": 4,
}
PEERS = ["numpy", "torch", "torch.compile", "jax"]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


class Results:
    def __init__(self, benchmarks):
        self.entries = [
            {"group": each["group"], "time": each["stats"]["median"], "precision": "float32"}
            | each["extra_info"]
            for each in benchmarks
        ]

    def matching(self, **wanted):
        return [entry for entry in self.entries if wanted.items() <= entry.items()]

    def values(self, key, **wanted):
        """Those that `key` takes, each once."""
        return list(dict.fromkeys(entry[key] for entry in self.matching(**wanted)))

    def times(self, **wanted):
        """One for each turn."""
        return np.array([entry["time"] for entry in self.matching(**wanted)])

    def product_rate(self, precision):
        wanted = {"group": "matrix_product", "precision": precision}
        rates = [
            self.values("flops", **wanted)[0] / np.median(self.times(impl=impl, **wanted))
            for impl in self.values("impl", **wanted)
        ]
        return max(rates, default=np.nan)


def milliseconds(times):
    if not len(times):
        return ""
    median = 1e3 * np.median(times)
    return f"{median:.0f}" if median > 100 else f"{median:.1f}"


def against_target(ratio, target):
    if target is None:
        return ""
    return f"{target}×" if ratio >= target else f"{target}×, missed"


def time_to_loss_table(results):
    entries, rows = results.matching(group="time_to_loss"), []
    peers = [entry for entry in entries if entry["impl"] != "natcore"]
    fastest = min((entry["time"] for entry in peers), default=np.nan)
    fastest_running = min(
        (each["time"] - each["compile_seconds"] for each in peers), default=np.nan
    )
    for entry in entries:
        seconds, errors = entry["time"], f"{entry['layer2_error']:.3f}, {entry['layer3_error']:.3f}"
        ratios = [f"{fastest / seconds:.2f}×", f"{fastest_running / seconds:.2f}×"]
        target = against_target(fastest / seconds, TIME_TO_LOSS_TARGET)
        rows.append(
            [
                entry["impl"],
                entry["precision"],
                f"{seconds:.0f}",
                f"{seconds - entry['compile_seconds']:.0f}",
                errors if entry["is_reached"] else f"{errors}, too high",
                *([*ratios, target] if entry["impl"] == "natcore" else ["", "", ""]),
            ]
        )
    header = ["`time_to_loss`", "precision", "s", "without compiling", "errors of layers 2, 3"]
    return table([*header, "speed-up", "without compiling", "target"], rows)


def in_fastest_precision(results, **wanted):
    precisions = results.values("precision", **wanted)
    times = [results.times(precision=precision, **wanted) for precision in precisions]
    return min(times, key=np.median, default=np.array([]))


def kernel_row(results, group, impl, precision):
    own = results.times(group=group, impl=impl, precision=precision)
    peers = [in_fastest_precision(results, group=group, impl=peer) for peer in PEERS]
    ratio = min((np.median(times / own) for times in peers if len(times)), default=np.nan)
    entry = results.matching(group=group, impl=impl, precision=precision)[0]
    name, target, share = f"`{group}`", against_target(ratio, TARGETS[group]), ""
    if "variance" in entry:
        name, target = f"`{group}`, with shortcuts", ""
    if "flops" in entry:
        share = f"{entry['flops'] / np.median(own) / results.product_rate('float32'):.0%}"
    times = map(milliseconds, [own, *peers])
    return [name, precision, *times, f"{ratio:.2f}×", target, share]


def kernel_table(results):
    rows = [
        kernel_row(results, group, impl, precision)
        for group in TARGETS
        for precision in results.values("precision", group=group, impl="natcore")
        for impl in ("natcore-plain", "natcore")
        if results.matching(group=group, impl=impl)
    ]
    header = ["median, ms", "our precision", "natcore", *PEERS, "speed-up", "target"]
    return table([*header, "share of product rate"], rows)


def scaling_table(results):
    counts, rows = results.values("count", group="threads")[1:], []
    for work in results.values("work", group="threads"):
        alone = results.times(group="threads", work=work, count=1)
        ratios = [alone / results.times(group="threads", work=work, count=n) for n in counts]
        few, many = (results.times(group="samples", work=work, count=n) for n in (1, 10))
        ratios.append(many / few)
        rows.append([f"`{work}`", *(f"{np.median(ratio):.2f}" for ratio in ratios)])
    header = [f"speed-up on {count} threads" for count in counts]
    return table(["", *header, "time for ten times the samples"], rows)


def main(path):
    saved = json.loads(path.read_text())
    results, cpu = Results(saved["benchmarks"]), saved["machine_info"]["cpu"]
    parts = [f"{cpu['brand_raw']}, {cpu['count']} cores"]
    for precision in results.values("precision", group="matrix_product"):
        rate = results.product_rate(precision) / 1e9
        parts.append(f"Best matrix product in {precision}: {rate:.0f} GFLOP/s")
    if results.matching(group="time_to_loss"):
        parts.append(time_to_loss_table(results))
    parts.append(kernel_table(results))
    if results.matching(group="threads"):
        parts.append(scaling_table(results))
    for impl in results.values("impl", group="denoise"):
        parts.append(
            f"denoise, {impl}: {milliseconds(results.times(group='denoise', impl=impl))} ms"
        )
    for entry in results.matching(group="latency"):
        parts.append(f"{entry['work']}: {entry['time'] * 1e3:.2f} ms")
    for entry in results.matching(impl="natcore", turn=0):
        if "variance" in entry:
            name = f"{entry['group']} in {entry['precision']}"
            parts.append(f"Shortcuts multiply the variance of {name} by {entry['variance']:.2f}")
    path.with_suffix(".md").write_text("\n\n".join(parts) + "\n", "utf-8")
    print("\n\n".join(parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
