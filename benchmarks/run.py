"""Every benchmark. It prints the tables of docs/performance.md, and saves the chart."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from timing import interleaved, speedup, spread

OVER_PYTORCH = [("eager", "PyTorch"), ("compiled", "PyTorch")]
COLUMNS = {
    "adam": [*OVER_PYTORCH, ("eager", "fused PyTorch"), ("compiled", "fused PyTorch")],
    "peers": [*OVER_PYTORCH, ("compiled", "jax.jit")],
}
Rows = dict[str, dict[str, list[float]]]  # for each model and contender, the seconds per step


def measure(suite: str, threads: int) -> Rows:
    """Run in a process of its own, because the libraries fix their threads when they load."""
    if hasattr(os, "sched_setaffinity"):  # XLA has no other way to be told
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    import numpy as np
    from contenders import adam_contenders, contenders
    from models import MODELS
    from tqdm import tqdm
    from workloads import table

    works = MODELS if suite == "adam" else {work.name: work for work in table()}
    rows = {}
    for title, work in tqdm(works.items(), f"{threads} thread(s)"):
        steps = adam_contenders(work) if suite == "adam" else contenders(work)
        losses = {name: [step().item() for _ in range(4)] for name, step in steps.items()}
        for name in steps:
            np.testing.assert_allclose(losses[name], losses["PyTorch"], rtol=1e-4, err_msg=name)
        rows[title] = interleaved(steps, rest=0.15 * (threads > 1))
    return rows


def measured(suite: str, threads: int) -> Rows:
    limits = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(threads)
    )
    command = [sys.executable, __file__, "--measure", suite, str(threads)]
    return json.loads(subprocess.check_output(command, env=os.environ | limits))


def ratios(rows: Rows, columns: list[tuple[str, str]]) -> Iterator[list[str]]:
    yield ["Model", *(f"{ours} / {theirs}" for ours, theirs in columns)]
    for title, times in rows.items():
        yield [title, *(spread(speedup(times[ours], times[theirs])) for ours, theirs in columns)]


def microseconds(rows: Rows) -> Iterator[list[str]]:
    names = list(next(iter(rows.values())))
    yield ["µs per step", *names]
    for title, times in rows.items():
        yield [title, *(f"{median(times[k]) * 1e6:,.0f}" if k in times else "" for k in names)]


def show(title: str, table: Iterator[list[str]]) -> None:
    heading, *body = table
    print(f"\n{title}\n")
    for cells in [heading, ["---"] * len(heading), *body]:
        print(f"| {' | '.join(cells)} |", flush=True)


def blas() -> str:
    import numpy  # noqa: F401 (loads its BLAS)
    from threadpoolctl import threadpool_info

    found = [x for x in threadpool_info() if x["user_api"] == "blas"]
    return ", ".join(f"{x['internal_api']} with {x.get('architecture')} kernels" for x in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    if job := parser.parse_args().measure:
        return print(json.dumps(measure(job[0], int(job[1]))))
    print("NumPy's BLAS:", blas() or "unknown")
    from chart import draw
    from overheads import overheads
    from whole_process import whole_process

    results = {suite: measured(suite, 1) for suite in COLUMNS}
    for suite, rows in results.items():
        show("One thread", ratios(rows, COLUMNS[suite]))
        show("One thread", microseconds(rows))
    draw(list(results.values()), "performance.png")
    show("Two threads", ratios(measured("adam", 2) | measured("peers", 2), OVER_PYTORCH))
    show("From start to finish", whole_process())
    show("Overheads", overheads())


if __name__ == "__main__":
    main()
