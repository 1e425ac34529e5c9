"""Print pytest-benchmark's results as Markdown tables, and save them beside the results."""

import json
import sys
from pathlib import Path

TARGETS = {
    "nce_step": 2,
    "forward": 1.5,
    "score_matching": 3,
    "score_matching_sparse": 10,
    "gabor_grid": 3,
}
PEERS = ["numpy", "torch", "torch.compile", "jax"]


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def main(path):
    results = json.loads(path.read_text())
    entries = [
        {"group": b["group"], "time": b["stats"]["median"], **b["extra_info"]}
        for b in results["benchmarks"]
    ]

    def matching(**wanted):
        return [e for e in entries if wanted.items() <= e.items()]

    def best(**wanted):
        return min((e["time"] for e in matching(**wanted)), default=None)

    def ms(seconds):
        return "" if seconds is None else f"{seconds * 1e3:.{0 if seconds > 0.1 else 1}f}"

    rates = {
        precision: max(
            e["flops"] / e["time"] for e in matching(group="matrix_product", precision=precision)
        )
        for precision in {e["precision"] for e in matching(group="matrix_product")}
    }
    rows = []
    for group, target in TARGETS.items():
        for own in (e for e in matching(group=group) if e["impl"].startswith("natcore")):
            times = [best(group=group, impl=impl, precision=own["precision"]) for impl in PEERS]
            ratio = min(filter(None, times), default=float("nan")) / own["time"]
            plain = own["impl"] != "natcore"
            rows.append(
                [
                    f"`{group}`" + ", no shortcuts" * plain,
                    own["precision"],
                    ms(own["time"]),
                    *map(ms, times),
                    f"{ratio:.2f}×",
                    "" if plain else f"{target}×" + ", missed" * (ratio < target),
                    f"{own['flops'] / own['time'] / rates.get(own['precision'], float('nan')):.0%}",
                ]
            )
    cpu = results["machine_info"]["cpu"]
    parts = [
        f"{cpu['brand_raw']}, {cpu['count']} cores. Best matrix product: "
        + ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in rates.items()),
        table(
            [
                "median, ms",
                "precision",
                "natcore",
                *PEERS,
                "speed-up",
                "target",
                "share of product rate",
            ],
            rows,
        ),
    ]
    for group, title in (("threads", "speed-up on threads:"), ("samples", "time for samples ×")):
        counts = sorted({e["count"] for e in matching(group=group)})[1:]
        power = -1 if group == "threads" else 1
        rows = []
        for one in matching(group=group, count=1):
            ratios = [best(group=group, work=one["work"], count=n) / one["time"] for n in counts]
            rows.append([f"`{one['work']}`", *(f"{ratio**power:.2f}" for ratio in ratios)])
        parts.append(table([title, *map(str, counts)], rows))
    parts += [f"{e['work']}: {e['time'] * 1e3:.2f} ms" for e in matching(group="latency")]
    parts += [
        f"Variance of the {e['precision']} NCE gradient, relative to plain: {e['variance']:.2f}"
        for e in matching(group="nce_step", impl="natcore")
    ]
    path.with_suffix(".md").write_text("\n\n".join(parts) + "\n", "utf-8")
    print("\n\n".join(parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
