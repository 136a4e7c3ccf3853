"""What is timed: the models that every library runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import char_transformer
import mnist_cnn

RATE = 0.01
VOCABULARY = 100


class Work(NamedTuple):
    name: str
    kind: str  # "mlp", "cnn" or "transformer"
    build: Callable[[Any], Any]  # the model, from minigrad or PyTorch
    x: np.ndarray
    labels: np.ndarray
    weights: dict[str, np.ndarray]


def _work(name: str, kind: str, build: Any, x: np.ndarray, classes: int) -> Work:
    mg.manual_seed(0)
    model = build(mg).float()
    weights = {key: w.numpy().copy() for key, w in model.state_dict().items()}
    labels = np.random.default_rng(1).integers(0, classes, len(model(mg.tensor(x))))
    return Work(name, kind, build, x, labels, weights)


def mlp(batch: int, widths: list[int]) -> Work:
    def build(library: Any) -> Any:
        nn, layers = library.nn, []
        for k in range(1, len(widths)):
            layers += [nn.Linear(widths[k - 1], widths[k]), nn.ReLU()]
        return nn.Sequential(*layers[:-1])

    x = np.random.default_rng(0).standard_normal((batch, widths[0]), np.float32)
    return _work(f"{batch}; {'-'.join(map(str, widths))}", "mlp", build, x, widths[-1])


def table() -> list[Work]:
    rng = np.random.default_rng(0)
    images = rng.standard_normal((32, 1, 28, 28), np.float32)
    tokens = rng.integers(0, VOCABULARY, (char_transformer.BATCH, char_transformer.CONTEXT))

    def transformer(library: Any) -> Any:
        return char_transformer.network(VOCABULARY, library)

    return [
        mlp(150, [4, 3]),
        mlp(100, [2, 16, 16, 2]),
        mlp(32, [64, 64, 10]),
        mlp(128, [784, 256, 10]),
        _work("CNN", "cnn", lambda lib: mnist_cnn.network(lib.nn), images, 10),
        _work("transformer", "transformer", transformer, tokens, VOCABULARY),
        mlp(512, [1024, 1024, 1024, 10]),
    ]
