"""Each row's speeds, as multiples of PyTorch's."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from timing import speedup

BARS = {
    "eager": ("minigrad", "#8fbbe8"),
    "compiled": ("minigrad, compiled", "#1f5fa8"),
    "jax.jit": ("jax.jit", "#e69f00"),
    "NumPy": ("NumPy by hand", "#aaaaaa"),
}


def draw(rows: list[dict[str, Any]], path: str) -> None:
    figure, panel = plt.subplots(figsize=(10, 4.2), layout="constrained")
    for k, (name, (label, colour)) in enumerate(BARS.items()):
        times = {i: row["times"] for i, row in enumerate(rows) if name in row["times"]}
        median, low, high = np.transpose([speedup(t[name], t["PyTorch"]) for t in times.values()])
        places, errors = np.array(list(times)) + (k - 1.5) * 0.22, [median - low, high - median]
        bars = panel.bar(places, median, 0.21, yerr=errors, color=colour, label=label)
        panel.bar_label(bars, fmt="%.1f", fontsize=8, padding=1, bbox={"color": "white", "pad": 0})
    panel.axhline(1, color="black", linewidth=0.8, linestyle="--", label="PyTorch", zorder=0)
    panel.set_xticks(range(len(rows)), [row["name"].replace("; ", " ×\n") for row in rows])
    panel.set(ylabel="speed ÷ PyTorch's", title="One training step, float32, one thread")
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)
    figure.savefig(path)
