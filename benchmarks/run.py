"""Every benchmark. It prints the tables of docs/performance.md, and saves the chart."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

COLUMNS = [("eager", "PyTorch"), ("compiled", "PyTorch"), ("compiled", "jax.jit")]
LIBRARIES = ["eager", "compiled", "PyTorch", "jax.jit", "NumPy", "autograd", "MyGrad", "micrograd"]
Rows = list[dict[str, Any]]


def measure(threads: int) -> Rows:
    """Run in a process of its own, because the libraries fix their threads when they load."""
    if hasattr(os, "sched_setaffinity"):  # XLA has no other way to be told
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    import numpy as np
    from contenders import contenders
    from timing import interleaved
    from tqdm import tqdm
    from workloads import table

    rows = []
    for work in tqdm(table(), f"{threads} thread(s)"):
        steps = contenders(work)
        losses = {name: [step().item() for _ in range(4)] for name, step in steps.items()}
        for name in steps:
            np.testing.assert_allclose(losses[name], losses["PyTorch"], rtol=1e-4, err_msg=name)
        times = interleaved(steps, rest=0.15 * (threads > 1))
        rows.append({"name": work.name, "targets": work.targets, "times": times})
    return rows


def measured(threads: int) -> Rows:
    limits = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(threads)
    )
    command = [sys.executable, __file__, "--measure", str(threads)]
    return json.loads(subprocess.check_output(command, env=os.environ | limits))


def ratios(rows: Rows, judged: bool) -> Iterator[list[str]]:
    from timing import speedup, spread

    yield ["Work (batch; layers)", *(f"{ours} / {theirs}" for ours, theirs in COLUMNS)]
    for row in rows:
        cells = [row["name"]]
        for (ours, theirs), target in zip(COLUMNS, row["targets"], strict=True):
            ratio = speedup(row["times"][ours], row["times"][theirs])
            missed = judged and target and ratio[0] < target
            cells.append(spread(ratio) + f", under the {target}× aim" * bool(missed))
        yield cells


def microseconds(rows: Rows) -> Iterator[list[str]]:
    from statistics import median

    yield ["µs per step", *LIBRARIES]
    for row in rows:
        times = [row["times"].get(name) for name in LIBRARIES]
        yield [row["name"], *(f"{median(t) * 1e6:,.0f}" if t else "" for t in times)]


def show(title: str, table: Iterator[list[str]]) -> None:
    heading, *body = table
    print(f"\n{title}\n")
    for cells in [heading, ["---"] * len(heading), *body]:
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    if threads := parser.parse_args().measure:
        return print(json.dumps(measure(threads)))
    from chart import draw
    from overheads import overheads

    rows = measured(1)
    show("One thread", ratios(rows, judged=True))
    show("One thread, every contender", microseconds(rows))
    draw(rows, "performance.png")
    show("Two threads", ratios(measured(2), judged=False))
    show("Overheads", overheads())


if __name__ == "__main__":
    main()
