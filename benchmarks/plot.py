"""Draw docs/performance.svg from the rows that the benchmarks appended to the file in BENCH_JSON."""

import json
import os
from pathlib import Path

import matplotlib.pyplot as plt

rows = {
    row["name"]: row["medians"]
    for row in map(json.loads, Path(os.environ["BENCH_JSON"]).read_text().splitlines())
    if "Pi" in row["medians"] and row["medians"]["Pi"][1]  # installs have no figure for memory
}
plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
figure, axes = plt.subplots(1, 2, sharey=True, figsize=(9, 5), layout="constrained")
for place, (axis, title) in enumerate(zip(axes, ("time", "peak memory"), strict=True)):
    bars = axis.barh(list(rows), [each["ours"][place] / each["Pi"][place] for each in rows.values()])
    axis.bar_label(bars, fmt="%.2f", padding=3)
    axis.axvline(1, color="grey", linestyle="--")
    axis.set(xlim=(0, 1.15 * max(bars.datavalues)), title=f"{title}, as a share of Pi's")
    axis.spines[["top", "right"]].set_visible(False)
axes[0].invert_yaxis()
figure.savefig(Path(__file__).parents[1] / "docs/performance.svg", metadata={"Date": None, "Creator": None})
