"""One training step of softmax regression (150 × 4, 3 classes, float32), against PyTorch."""

import statistics
import sys
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from timing import Step, interleaved, speedup

import minigrad as mg

TARGET = 2.0


def training_step(library: Any) -> Step:
    """The same program for either library: forward, backward and gradient descent."""
    rng = np.random.default_rng(0)
    x = library.tensor(rng.normal(size=(150, 4)).astype(np.float32))
    labels = library.tensor(rng.integers(0, 3, 150))
    w = library.zeros(4, 3, dtype=library.float32, requires_grad=True)
    b = library.zeros(3, dtype=library.float32, requires_grad=True)

    def step() -> Any:
        loss = library.nn.functional.cross_entropy(x @ w + b, labels)
        loss.backward()
        with library.no_grad():
            for parameter in (w, b):
                parameter -= 0.1 * parameter.grad
                parameter.grad = None
        return loss

    return step


def main() -> int:
    torch.set_num_threads(1)
    steps: dict[str, Any] = {"minigrad": training_step(mg), "PyTorch": training_step(torch)}
    losses = [[step().item() for _ in range(20)] for step in steps.values()]
    np.testing.assert_allclose(*losses, rtol=1e-5)
    with threadpool_limits(1):
        times = interleaved(steps)
    for name, seconds in times.items():
        print(f"{name:<10}{statistics.median(seconds) * 1e6:7.1f} µs per step")
    median, low, high = speedup(times["minigrad"], times["PyTorch"])
    print(f"{median:.2f}× PyTorch's speed (quartiles {low:.2f} to {high:.2f}); target {TARGET}×")
    return 0 if median >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
