"""Under WebAssembly, NumPy reports no floating-point errors, and its own integers have 32 bits."""

import math
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, assert_close, value_and_slope

import minigrad as mg
import minigrad.nn.functional as F

# These must be in place before minigrad is imported, which binds some of NumPy's functions.
EMULATION = """
import numpy as np, numpy.random

errstate = np.errstate
np.errstate = lambda **_: errstate(all="ignore")
np.seterr(all="ignore")
np.int_ = np.intp = np.int32

def narrowed(function, keeps_dtypes=False):
    def call(*args, **kwargs):
        out = function(*args, **kwargs)
        chosen = hasattr(args[0], "dtype") or len(args) > 1 or "dtype" in kwargs
        narrow = out.dtype == np.int64 and not (keeps_dtypes and chosen)
        return out.astype(np.int32) if narrow and (abs(out) < 2**31).all() else out
    return call

for name in ["arange", "argmax", "argmin", "argsort"]:
    setattr(np, name, narrowed(getattr(np, name)))
np.asarray = narrowed(np.asarray, keeps_dtypes=True)

class Generator(np.random.Generator):
    permutation = narrowed(np.random.Generator.permutation)

np.random.default_rng = lambda seed=None: Generator(np.random.PCG64(seed))

import minigrad as mg
import minigrad.nn.functional as F
"""


def run_emulated(code):
    command = [sys.executable, "-c", EMULATION + code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert done.returncode == 0, done.stderr


def test_integers_have_64_bits():
    run_emulated("""
x = mg.tensor([3.0, 1.0, 2.0])
results = [
    mg.tensor(1), mg.tensor([[1, 2]]), mg.tensor(range(3)), mg.full((2,), 7), mg.arange(3),
    mg.randperm(3), mg.randint(3, (2,)), x.argmax(), x.argmin(0), x.argsort(), x.max(0).indices,
    x.sort(descending=True).indices, x.topk(2).indices, (x > 1).sum(), (x > 1) + 1,
    (x > 1).cumsum(0), mg.where(x > 1, 1, 0), F.one_hot([1]), mg.multinomial(x, 1),
    mg.utils.data.default_collate([1, 2]), mg.nn.BatchNorm1d(1).num_batches_tracked,
    mg.compile(lambda x: x.argmax() + mg.tensor(1))(x),
]
assert [k for k, y in enumerate(results) if y.dtype != np.int64] == []
assert (mg.tensor([100_000]) ** 2).item() == 10**10
assert mg.tensor(np.ones(2, np.int32)).dtype == np.int32
""")


def test_an_overflow_need_not_be_reported():
    run_emulated("""
plain = mg.value_and_grad(lambda z: F.cross_entropy(z, [1]))
for f in (plain, mg.compile(plain)):
    f(mg.zeros(1, 2))
    loss, slope = f(mg.tensor([[1000.0, 0]]))
    assert (loss.item(), slope.tolist()) == (1000, [[1, -1]])
""")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_cross_entropy_on_either_side_of_an_overflow(dtype):
    eps, edge = np.finfo(dtype).eps, int(math.log(np.finfo(dtype).max))
    for gap in range(edge - 8, edge + 3):
        total = 1 + math.exp(-gap) / 4
        z = [[gap] * 4 + [0]] * 8
        loss, slope = value_and_slope(lambda z: F.cross_entropy(z, mg.full((8,), 4)), z, dtype)
        assert_close(loss, gap + math.log(4 * total), rtol=2 * eps)
        row = [1 / 4 / total] * 4 + [-1 / total]
        assert_close(slope, np.array([row] * 8) / 8, rtol=2 * eps)
