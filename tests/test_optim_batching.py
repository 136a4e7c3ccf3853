"""An optimizer groups small parameters and splits large ones. No result may show it."""

import numpy as np
import pytest
from helpers import assert_close

import minigrad as mg
from minigrad.optim import batching

torch = pytest.importorskip("torch")

SHAPES = [(), (3,), (4, 5), (0, 2), (5, 4), (2, 3, 2), (90, 100), (batching.LARGE // 500 + 1, 500)]
OPTIMIZERS = [
    "SGD(params, 0.1, momentum=0.9)",
    "Adam(params, 0.1, weight_decay=0.1, amsgrad=True)",
    "AdamW(params, 0.1)",
    "RMSprop(params, momentum=0.5, centered=True)",
    "Adagrad(params, 0.1, lr_decay=0.1, initial_accumulator_value=0.5)",
    "Adadelta(params)",
    "NAdam(params, 0.1, (0.5, 0.9), momentum_decay=0)",  # PyTorch rounds the momenta to float32
]


def trained(lib, code, wrap=lambda f: f):
    rng = np.random.default_rng(0)
    params = [lib.tensor(rng.normal(size=shape), requires_grad=True) for shape in SHAPES]
    params.append(lib.tensor(rng.normal(size=6).astype("f"), requires_grad=True))
    optimizer = eval(f"lib.optim.{code}")

    @wrap
    def step(resting, turned):
        optimizer.zero_grad()
        used = [p for k, p in enumerate(params) if k != resting]
        used = [p.T * lib.ones(p.T.shape) if turned and p.ndim == 2 else p for p in used]
        sum(p.sin().sum() for p in used).backward()
        optimizer.step()

    # A parameter that rests falls behind in its count of steps. A gradient may lie by columns.
    for resting, turned in [(1, False), (None, True), (None, True), (2, False), (None, True)]:
        step(resting, turned)
    return [p.detach().numpy() for p in params], optimizer.state_dict()["state"]


@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("code", OPTIMIZERS)
def test_parameters_of_every_size_move_as_in_pytorch(code, wrap):
    (ours, our_state), (theirs, their_state) = trained(mg, code, wrap), trained(torch, code)
    for k, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        assert a.dtype == b.dtype
        tolerance = 1e-5 if a.dtype == "f" else 1e-9
        assert_close(a, b, tolerance, tolerance)
        for name, expected in their_state[k].items():
            assert_close(our_state[k][name], expected.numpy(), tolerance, tolerance)
