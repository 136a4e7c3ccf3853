"""Layers at the edges of their inputs: large offsets, padding, narrow dtypes and far tails."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from helpers import assert_close, leaf, slope
from scipy import stats

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import info, nn

either_way = pytest.mark.parametrize("way", [lambda f: f, mg.compile], ids=["eager", "compiled"])
NORMS = {
    "layer": lambda x: F.layer_norm(x.T, len(x)).T,
    "batch": lambda x: F.batch_norm(x, None, None, training=True),
    "images": lambda x: F.batch_norm(x[..., None, None], None, None, training=True)[..., 0, 0],
}


@either_way
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("value", np.float32([2020.1, 123456.7, 3.3e17]).tolist())
@pytest.mark.parametrize("n", [75, 100, 5000])
def test_equal_entries_are_normalised_to_zero(n, value, name, way):
    assert not way(NORMS[name])(mg.full((n, 3), value, dtype=mg.float32)).any()


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**22), (np.float64, 2.0**51)])
def test_an_offset_changes_neither_a_norm_nor_its_gradient(name, dtype, offset):
    x, g = np.random.default_rng(0).integers(-4, 5, (2, 75, 3))
    std = np.sqrt(x.var(0) + 1e-5)
    y, close = (x - x.mean(0)) / std, {"rtol": 0, "atol": 20 * np.finfo(dtype).eps}
    assert_close(NORMS[name](leaf(x + offset, dtype)), y, **close)
    found = slope(lambda x: NORMS[name](x) * g, x + offset, dtype)
    assert_close(found, (g - g.mean(0) - y * (g * y).mean(0)) / std, **close)


def test_float16_statistics_neither_overflow_nor_lose_eps():
    x = mg.tensor([[1000.0], [-1000.0]], dtype=mg.float16)
    for y in (NORMS["layer"](x), nn.BatchNorm1d(1, momentum=0.01, dtype=mg.float16)(x)):
        assert (y.dtype, y.tolist()) == (mg.float16, [[1], [-1]])
    assert F.normalize(x * 0).tolist() == [[0], [0]]
    many = (x / 10).expand(2, 5000)
    assert [(y.dtype, y.item()) for y in (many.var(False), many.std(False))] == [
        (mg.float16, 10000),
        (mg.float16, 100),
    ]


@either_way
@pytest.mark.parametrize("length", [mg.norm, mg.std, lambda x: x.norm(3), mg.linalg.norm])
def test_the_hessian_of_a_squared_length_at_zero_is_not_zero(length, way):
    zero = mg.zeros(2)
    assert way(mg.hessian(lambda x: length(x) ** 2))(zero).isnan().all()
    assert mg.grad(length)(zero).tolist() == [0, 0]
    assert mg.jvp(length, zero, mg.ones(2))[1] == 0


def test_normalize_is_linear_near_the_zero_vector():
    found = mg.hessian(lambda x: F.normalize(x, dim=0, eps=0.5).square().sum())(np.zeros(2))
    assert_close(found, 8 * np.eye(2))


@either_way
def test_the_padding_never_wins_a_pool(way):
    gradient = way(mg.grad(lambda x: F.max_pool2d(x, 2, 2, 1).sum()))
    assert gradient(mg.tensor([[[-math.inf, -2], [-3, -4]]])).tolist() == [[[1, 1], [1, 1]]]


@pytest.mark.parametrize("options", list(itertools.product([1, 2], [0, 1], [1, 2], [False, True])))
def test_pooling_masked_pixels_and_integers_as_pytorch_does(options):
    torch = pytest.importorskip("torch")
    rng, theirs = np.random.default_rng(0), torch.nn.functional
    x = rng.choice([-math.inf, -1.0], (2, 3, 6, 7), p=[0.8, 0.2])
    theirs.max_pool2d(t := torch.tensor(x, requires_grad=True), 3, *options).sum().backward()
    assert_close(slope(lambda x: F.max_pool2d(x, 3, *options), x), t.grad)
    small, (stride, padding, _, ceil_mode) = rng.integers(-9, 3, x.shape), options
    for name, x, arguments in [
        ("max_pool2d", small - 2**60, options),
        ("max_pool2d", small.astype(np.int8), options),
        ("max_pool2d", small.astype(np.uint8), options),
        ("avg_pool2d", small, (stride, padding, ceil_mode)),
        ("avg_pool2d", small, (stride, padding, ceil_mode, False)),
        ("avg_pool2d", small, (stride, padding, ceil_mode, True, -2)),
    ]:
        found = getattr(F, name)(x, 3, *arguments)
        expected = getattr(theirs, name)(torch.tensor(x), 3, *arguments).numpy()
        assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_reflection_sees_what_is_cropped():
    assert F.pad([[0, 1, 2]], (-1, 2), "reflect").tolist() == [[1, 2, 1, 0]]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_negative_padding_is_as_in_pytorch(mode):
    torch, x, compared = pytest.importorskip("torch"), np.arange(12.0).reshape(1, 3, 4), 0
    for sides in itertools.product(range(-5, 5), range(-5, 5), [-1, 2], [-1, 1]):
        if mode == "circular" and max(sides) > min(4 + min(*sides[:2], 0), 2):
            continue  # PyTorch reads memory that it has not filled
        try:
            expected = torch.nn.functional.pad(torch.tensor(x), sides, mode)
        except RuntimeError:
            continue
        assert_close(F.pad(x, sides, mode), expected)
        compared += 1
    assert compared > 50


@mpmath.workdps(80)
def exact_divergence(p, q):
    pairs = [(mpmath.mpf(float(a)), mpmath.mpf(float(b))) for a, b in zip(p, q, strict=True)]
    return float(sum(a * mpmath.log(a / b) for a, b in pairs if a))


@either_way
@pytest.mark.parametrize(("dtype", "most"), [(np.float64, 50), (np.float32, 22)])
@pytest.mark.parametrize("p", [[0.5, 0.5, 0], [0.25, 0.625, 0.125]])
def test_a_small_divergence_keeps_its_digits(p, dtype, most, way):
    p, divergence = np.array(p, dtype), way(info.kl_divergence)
    for k in range(2, most):
        q = p + np.array([1, -1, 0], dtype) * 2.0**-k
        found = divergence(mg.tensor(p), mg.tensor(q))
        assert found.dtype == dtype
        assert_close(found, exact_divergence(p, q), rtol=20 * np.finfo(dtype).eps)


def test_a_divergence_in_the_tails():
    for p, q in itertools.permutations([[1, 1e-300], [1, 3e-300], [0.5, 0.5], [1, 1e-320]], 2):
        assert_close(info.kl_divergence(p, q), exact_divergence(p, q), rtol=1e-14, atol=1e-323)
    assert_close(slope(lambda q: info.kl_divergence([1, 1e-30], q), [0.5, 0.5]), [-2, -2e-30])
    with pytest.warns(RuntimeWarning):
        assert info.kl_divergence([0.5, 0.5], [1, 0]) == math.inf


def test_a_divergence_broadcasts_along_any_axis():
    p, q = np.array([[0.2], [0.8]]), np.array([[[0.5, 0.1, 0.7], [0.5, 0.9, 0.3]]] * 4)
    assert_close(slope(lambda q: info.kl_divergence(p, q, 1), q), -p / q)
    found = slope(lambda p: info.kl_divergence(p, q, 1), p)
    assert_close(found, (np.log(p / q) + 1).sum((0, 2))[:, None])


@pytest.mark.parametrize(
    ("a", "b"), [(9, 10), (-10, -9), (4.5, 4.6), (50, math.inf), (-math.inf, -1000), (-1, 3.5)]
)
def test_a_truncated_normal_in_any_tail(a, b):
    x = nn.init.trunc_normal_(mg.empty(40, 100), 1, 2, 1 + 2 * a, 1 + 2 * b).numpy().ravel()
    assert 1 + 2 * a <= x.min() and x.max() <= 1 + 2 * b
    assert stats.kstest(x, stats.truncnorm(a, b, 1, 2).cdf).pvalue > 0.001


def test_a_hard_gumbel_softmax_is_one_hot_with_the_soft_gradient():
    x, weights = leaf([[0.0, 1.0, -1.0]] * 5), np.array([1.0, 4.0, 2.0])
    soft, hard = ((mg.manual_seed(0), F.gumbel_softmax(x, 0.5, hard))[1] for hard in (False, True))
    assert hard.tolist() == np.eye(3)[soft.numpy().argmax(1)].tolist()
    (hard * weights).sum().backward()
    q = soft.numpy()
    assert_close(x.grad, q * (weights - (q @ weights)[:, None]) / 0.5)
