"""Scalar ops, import time, peak memory, and growth with depth and batch."""

import os
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from typing import Any

from micrograd.engine import Value
from threadpoolctl import threadpool_limits
from timing import Step, interleaved, speedup, spread

import minigrad as mg
from minigrad import nn

# The peak is read from Linux's /proc, because getrusage would count the parent's too.
DIGITS_RUN = """
import {} as lib
nn = lib.nn
x, labels = lib.randn(1797, 64).float(), lib.randint(10, (1797,))
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).float()
optimizer = lib.optim.Adam(model.parameters())
for epoch in range(20):
    for batch in lib.randperm(1797).split(32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), labels[batch]).backward()
        optimizer.step()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
IMPORT = "import numpy, time; t = time.time(); import minigrad; print(time.time() - t)"


def printed(code: str, **settings: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings))


def chain(x: Any) -> None:
    h = x
    for _ in range(200):  # micrograd's recursion allows little more
        h = h * x + 0.5
    h.backward()


def import_seconds() -> float:
    with tempfile.TemporaryDirectory() as cache:  # with bytecode, as after an install
        settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        return statistics.median([printed(IMPORT, **settings) for _ in range(12)][1:])


def deep_step(depth: int, batch: int) -> Step:
    layers = (layer for _ in range(depth) for layer in (nn.Linear(64, 64), nn.Tanh()))
    model, x = nn.Sequential(*layers).float(), mg.randn(batch, 64).float()
    for weight in list(model.parameters())[::2]:  # or the gradients would sink to slow subnormals
        nn.init.orthogonal_(weight)
    optimizer, labels = mg.optim.SGD(model.parameters(), 1e-4), mg.randint(64, (batch,))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def peak_bytes(step: Step) -> int:
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def overheads() -> Iterator[list[str]]:
    yield ["Measure", "Result", "Aim"]
    times = interleaved(
        {
            "ours": lambda: chain(mg.tensor(0.5, requires_grad=True)),
            "theirs": lambda: chain(Value(0.5)),
        }
    )
    ratio = spread(speedup(*times.values()))
    yield ["400 scalar ops and their backward, over micrograd's speed", ratio, "1×"]
    yield ["`import minigrad`, after NumPy", f"{import_seconds() * 1e3:.0f} ms", "50 ms"]
    if sys.platform == "linux":
        ours, theirs = (printed(DIGITS_RUN.format(name)) / 1024 for name in ("minigrad", "torch"))
        result = f"{ours:.0f} MiB, against PyTorch's {theirs:.0f}"
        yield ["Peak memory of a digits-sized run", result, "a quarter"]
    steps = {"base": deep_step(10, 128), "depth": deep_step(100, 128), "batch": deep_step(10, 1280)}
    with threadpool_limits(1):
        times = interleaved(steps)
    for what in ("depth", "batch"):
        longer = speedup(times["base"], times[what])[0]
        larger = peak_bytes(steps[what]) / peak_bytes(steps["base"])
        yield [f"Ten times the {what}", f"{longer:.1f}× the time, {larger:.1f}× the memory", "10×"]
