"""The Python around the tensors: a compiled function does as the plain one, or says why not."""

import argparse
import collections
import contextvars
import dataclasses
import enum
import functools
import importlib
import logging
import os
import pickle
import random
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, leaf

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

X = mg.tensor([1.0, 2.0])

# Each program defines f, which multiplies by 1; after the change, it multiplies by 5.
CHANGES = {
    "a global": ("k = 1\nf = lambda x: x * k", "k = 5"),
    "a shadowed built-in": ("f = lambda x: x * abs(1)", "abs = lambda _: 5"),
    "slots": (
        "@dataclass(slots=True)\nclass C:\n k: int = 1\nc = C()\nf = lambda x: x * c.k",
        "c.k = 5",
    ),
    "a class attribute": ("class C:\n k = 1\nf = lambda x: x * C.k", "C.k = 5"),
    "a class default": ("class C:\n k = 1\nc = C()\nf = lambda x: x * c.k", "c.k = 5"),
    "a base's attribute": (
        "class B:\n k = 1\nclass C(B): ...\nf = lambda x: x * C().k",
        "B.k = 5",
    ),
    "a new override": ("class B:\n k = 1\nclass C(B): ...\nf = lambda x: x * C.k", "C.k = 5"),
    "getattr": ("a = Namespace(k=1)\nf = lambda x: x * getattr(a, 'k')", "a.k = 5"),
    "getattr's default": ("a = Namespace()\nf = lambda x: x * getattr(a, 'k', 1)", "a.k = 5"),
    "a computed name": ("a = Namespace(k1=1)\nf = lambda x: x * getattr(a, f'k{1}')", "a.k1 = 5"),
    "a computed new name": (
        "a, n = Namespace(), 'k'\nf = lambda x: x * getattr(a, n, 1)",
        "a.k = 5",
    ),
    "vars": ("a = Namespace(k=1)\nf = lambda x: x * vars(a)['k']", "a.k = 5"),
    "__dict__": ("a = Namespace(k=1)\nf = lambda x: x * a.__dict__['k']", "a.k = 5"),
    "getattr of a result": (
        "a = Namespace(k=1)\ng = lambda: a\nf = lambda x: x * getattr(g(), 'k'.lower())",
        "a.k = 5",
    ),
    "attrgetter": (
        "from operator import attrgetter\ng = attrgetter('b.k')\n"
        "a = [Namespace(b=Namespace(k=1))]\nf = lambda x: x * g(a[0])",
        "a[0].b.k = 5",
    ),
    "asdict": (
        "@dataclass\nclass C:\n k: int = 1\nc = C()\nf = lambda x: x * asdict(c)['k']",
        "c.k = 5",
    ),
    "match": (
        "a = Namespace(k=1)\ndef f(x):\n match a:\n  case Namespace(k=k): return x * k",
        "a.k = 5",
    ),
    "a default": ("def f(x, k=1): return x * k", "f.__defaults__ = (5,)"),
    "a keyword default": ("def f(x, *, k=1): return x * k", "f.__kwdefaults__['k'] = 5"),
    "reloaded code": ("f = lambda x: x * 1", "f.__code__ = (lambda x: x * 5).__code__"),
    "a classmethod": (
        "k = 1\nclass C:\n @classmethod\n def g(cls): return k\nf = lambda x: x * C.g()",
        "k = 5",
    ),
    "__init__": (
        "k = 1\nclass C:\n def __init__(self): self.v = k\nf = lambda x: x * C().v",
        "k = 5",
    ),
    "__getitem__": (
        "k = 1\nclass C:\n def __getitem__(self, i): return k\nc = C()\nf = lambda x: x * c[0]",
        "k = 5",
    ),
    "__getattr__": (
        "class C(dict):\n __getattr__ = dict.get\nc = C(k=1)\nf = lambda x: x * c.k",
        "c['k'] = 5",
    ),
    "a property": (
        "class C:\n _k = 1\n k = property(lambda self: self._k)\nc = C()\nf = lambda x: x * c.k",
        "c._k = 5",
    ),
    "super": (
        "k = 1\nclass B(nn.Module):\n def scale(self, x): return x * k\n"
        "class C(B):\n def forward(self, x): return super().scale(x)\nf = C()",
        "k = 5",
    ),
    "a patched forward": (
        "class C(nn.Module):\n def forward(self, x): return x * 1\nf = C()",
        "C.forward = lambda self, x: x * 5",
    ),
    "an added forward": (
        "class C(nn.Identity): ...\nf = C()",
        "C.forward = lambda self, x: x * 5",
    ),
    "a new class": (
        "class B:\n k = 1\nclass C:\n k = 5\nc = B()\nf = lambda x: x * c.k",
        "c.__class__ = C",
    ),
    "layers by name": (
        "class C(nn.Module):\n def forward(self, x):\n"
        "  for i in range(2): x = getattr(self, f'l{i}')(x)\n  return x\n"
        "f = C()\nf.l0 = f.l1 = lambda x: x * 1",
        "f.l1 = lambda x: x * 5",
    ),
    "a module's list": (
        "class C(nn.Module):\n def forward(self, x): return x * self.ks[0]\nf = C()\nf.ks = [1]",
        "f.ks[0] = 5",
    ),
    "a hook": (
        "k, w = 1, mg.ones(2, requires_grad=True)\nw.register_hook(lambda g: g * k)\n"
        "f = lambda x: mg.autograd.grad((w * x).sum(), w)[0]",
        "k = 5",
    ),
    "a Function's backward": (
        "k = 1\nclass G(mg.autograd.Function):\n forward = staticmethod(lambda ctx, w: w)\n"
        " backward = staticmethod(lambda ctx, g: g * k)\n"
        "f = lambda x: mg.grad(lambda w: (G.apply(w) * x).sum())(x)",
        "k = 5",
    ),
    "a closure behind no_grad": (
        "def make(ks): return mg.no_grad(lambda x: x * ks[0])\nks = [1]\nf = make(ks)",
        "ks[0] = 5",
    ),
    "an array": ("a = np.ones(2)\nf = lambda x: x * a", "a[:] = 5"),
    "a strided array": ("a = np.ones(4)[::2]\nf = lambda x: x * a.mean()", "a[:] = 5"),
    "an array's shape": ("a = np.ones(1)\nf = lambda x: x * a.size", "a = np.ones(5)"),
    "a tensor's length": ("t = mg.ones(1)\nf = lambda x: x * len(t)", "t.data = mg.ones(5)"),
    "requires_grad": (
        "t = mg.ones(1)\nf = lambda x: x * (5 if t.requires_grad else 1)",
        "t.requires_grad_()",
    ),
    "a parameter's attribute": (
        "p = nn.Parameter(1.0)\np.k, o = 1, mg.optim.SGD([p])\n"
        "f = lambda x: x * o.param_groups[0]['params'][0].k",
        "p.k = 5",
    ),
    "a scheduler's rate": (
        "s = mg.optim.lr_scheduler.StepLR(mg.optim.SGD([nn.Parameter(1.0)], 1), 1, 5)\n"
        "f = lambda x: x * s.get_last_lr()[0]",
        "s.step()",
    ),
    "a list's length": ("a = [0]\nf = lambda x: x * len(a)", "a += [0] * 4"),
    "a long list": ("a = [1] * 999\nf = lambda x: x * a[-1]", "a[-1] = 5"),
    "a set": ("a = set()\nf = lambda x: x * (5 if 0 in a else 1)", "a.add(0)"),
    "a dict's new key": ("a = {}\nf = lambda x: x * a.get('k', 1)", "a['k'] = 5"),
    "a dict's view": ("a = {0: 1}\nv = a.values()\nf = lambda x: x * sum(v)", "a[0] = 5"),
    "an object in a list": ("a = [Namespace(k=1)]\nf = lambda x: x * a[0].k", "a[0].k = 5"),
    "a comprehension": (
        "a = [Namespace(k=1)]\nf = lambda x: x * sum([y.k for y in a])",
        "a[0].k = 5",
    ),
    "either of two": (
        "a, b = Namespace(k=1), None\nf = lambda x: x * (a if b is None else b).k",
        "a.k = 5",
    ),
    "a partial": ("a = [1]\nf = partial(lambda a, x: x * a[0], a)", "a[0] = 5"),
    "a cached getter": (
        "g = cache(lambda: Namespace(k=1))\ng()\nf = lambda x: x * g().k",
        "g().k = 5",
    ),
    "a function's attribute": ("def f(x): return x * f.k\nf.k = 1", "f.k = 5"),
    "a ChainMap": ("a = ChainMap({'k': 1})\nf = lambda x: x * a['k']", "a['k'] = 5"),
    "an enum": ("E = Enum('E', {'a': 1, 'b': 5})\ne = E.a\nf = lambda x: x * e.value", "e = E.b"),
    "the environment": ("f = lambda x: x * int(os.getenv('K', '1'))", "os.environ['K'] = '5'"),
}
NAMES = {
    **{module.__name__: module for module in (os, time, random, weakref, threading)},
    **{"mg": mg, "nn": nn, "np": np, "Namespace": argparse.Namespace, "Enum": enum.Enum},
    **{"dataclass": dataclasses.dataclass, "asdict": dataclasses.asdict},
    **{"partial": functools.partial, "cache": functools.cache, "ChainMap": collections.ChainMap},
    **{"SimpleNamespace": types.SimpleNamespace, "ContextVar": contextvars.ContextVar},
    "__name__": "__main__",
}


@pytest.mark.parametrize(("program", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_between_calls_is_noticed(program, change, monkeypatch):
    monkeypatch.setenv("K", "1")
    exec(program, names := dict(NAMES))
    f = mg.compile(names["f"])
    assert f(X).tolist() == f(X).tolist() == [1, 2]
    assert len(f._traces) == 1
    exec(change, names)
    assert f(X).tolist() == [5, 10]
    assert f.last_call == (True, None)


@pytest.mark.parametrize(
    "kind", [argparse.Namespace, dataclasses.make_dataclass("Settings", ["k"], slots=True)]
)
def test_a_change_to_an_argument_is_noticed(kind):
    settings = kind(k=1)
    f = mg.compile(lambda x, settings: x * settings.k)
    f(X, settings)
    settings.k = 5
    assert f(X, settings).tolist() == [5, 10]


@pytest.mark.parametrize(
    "use",
    [
        "import own\nf = lambda x: x * own.k",
        "import own\nf = lambda x: own.scaled(x)",
        "from own import scaled as f",
        "def f(x):\n import own\n return x * own.k",
        "def f(x):\n from own import k\n return x * k",
    ],
)
def test_the_users_own_modules_are_watched_even_in_site_packages(use, tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "own.py").write_text("k = 1\ndef scaled(x): return x * k")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "own", raising=False)
    exec(use, names := {"__name__": "__main__"})
    f = mg.compile(names["f"])
    assert f(X).tolist() == [1, 2]
    importlib.import_module("own").k = 5
    assert (f(X).tolist(), f.last_call.compiled) == ([5, 10], True)


def test_what_the_function_does_not_use_may_change_freely():
    settings, data = argparse.Namespace(k=2, step=0, backward=0), list(range(50_000))

    @mg.compile
    def f(x):
        if settings.k < 0:
            return x * random.random()
        return x * settings.k / len(data)

    for settings.step in range(3):
        settings.k, data[0] = int("2"), settings.step
        assert_close(f(X), X / 25_000)
    assert len(f._traces) == 1


# Each program defines f. The cause must be named.
UNCOMPILABLE = {
    "f = lambda x: x * random.random()": "draws from random.random",
    "f = lambda x: x[np.random.permutation(2)]": "draws from np.random.permutation",
    "r = np.random.default_rng(0)\nf = lambda x: x * r.normal()": "draws from r,",
    "r = random.Random(0)\nf = lambda x: x * r.choice([1, 2, 3])": "draws from r,",
    "def f(x):\n from numpy.random import rand\n return x * rand()": "draws from",
    "f = lambda x: x * (time.time() > 0)": "uses time.time",
    "n = 0\ndef f(x):\n global n\n n += 1\n return x * n": "changes n",
    "a = Namespace(n=0)\ndef f(x):\n a.n += 1\n return x * a.n": "changes a.n",
    "class C:\n n = 0\ndef f(x):\n C.n += 1\n return x * C.n": "changes C.n",
    "a = []\ndef f(x):\n a.append(1)\n return x * len(a)": "changes a",
    "a = []\ndef f(x):\n a.append(1)\n return x * sum(a)": "changes a",
    "a = [1, 2, 3, 4, 5, 6]\nf = lambda x: x * a.pop()": "changes a",
    "a = np.ones(2)\ndef f(x):\n a[0] += 1\n return x * a": "changes a",
    "a = iter(range(9))\nf = lambda x: x * next(a)": "changes a",
    "v = ContextVar('v', default=3)\nf = lambda x: x * v.get()": "uses v",
    "a = threading.local()\na.k = 3\nf = lambda x: x * a.k": "uses a",
    "a = Namespace(k=3)\nr = weakref.ref(a)\nf = lambda x: x * r().k": "uses r",
    "a = [1] * 50_000\nf = lambda x: x * a[0]": "too many items",
    "a = np.ones((9999, 99))\nf = lambda x: x * a[0, :2]": "a small part of a",
    "f = lambda x: Namespace(y=x * 2)": "returns a Namespace",
}


@pytest.mark.parametrize(("program", "cause"), UNCOMPILABLE.items())
def test_what_cannot_be_compiled_runs_plainly_with_one_warning(program, cause):
    def results(wrap):
        random.seed(0), np.random.seed(0)  # noqa: NPY002
        exec(program, names := dict(NAMES))
        f = wrap(names["f"])
        return f, [repr(f(X)) for _ in range(6)]

    with pytest.warns(UserWarning, match=f"{cause}.*runs uncompiled") as caught:
        f, found = results(mg.compile)
    assert found == results(lambda f: f)[1]
    assert [warning.filename for warning in caught] == [__file__]
    assert not f.last_call.compiled and cause in f.last_call.reason


def test_a_value_that_is_set_up_on_the_first_call_is_compiled_from_the_second():
    made = {}
    f = mg.compile(lambda x: x * made.setdefault("k", 3))
    with pytest.warns(UserWarning, match="changes made"):
        assert f(X).tolist() == [3, 6]
    assert (f(X).tolist(), f.last_call.compiled) == ([3, 6], True)


@pytest.mark.parametrize("order", [(1, 0, 1, 0), (0, 1, 0, 1)])
@pytest.mark.parametrize("is_used", [False, True])
def test_an_except_is_taken_when_the_data_says_so(order, is_used):
    @mg.compile
    def f(a):
        try:
            inverse = mg.linalg.inv(a)
            return inverse if is_used else a
        except ValueError:
            return a - 1

    with pytest.warns(UserWarning, match="catches an error"):
        assert [f(mg.full((1, 1), float(k))).item() for k in order] == [k or -1 for k in order]


def test_a_refusal_that_the_function_swallows():
    @mg.compile
    def f(x):
        try:
            return x * x.sum().item()
        except RuntimeError:
            return x

    with pytest.warns(UserWarning, match="catches an error"):
        assert f(X).tolist() == [3, 6]


def test_one_tensor_in_two_places_is_itself():
    f, y = mg.compile(lambda a, b: a * (2 if a is b else 3 if a is X else 1)), mg.ones(2)
    assert [f(a, b)[0].item() for a, b in [(y, y), (y, X), (X, y), (X, X)] * 2] == [2, 1, 3, 2] * 2
    assert f.last_call.compiled


class Batch(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("kind", [Batch, collections.OrderedDict, collections.Counter])
def test_a_container_keeps_its_class(kind):
    f = mg.compile(lambda batch: batch["x"] * isinstance(batch, kind))
    for x in (X, X + 1):
        assert_close(f(kind({"x": x})), x)
    assert f(dict(x=X)).tolist() == [0, 0]  # noqa: C408


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a.astype("f") / np.arange(1, 3),
        lambda a: a * (type(a) is np.ndarray),
        lambda a: a * hasattr(a, "detach"),
        lambda a: (part := a[:1], a.__iadd__(1), part * 1)[2],
    ],
)
def test_where_an_array_would_differ_from_a_tensor(f):
    with pytest.warns(UserWarning, match="runs uncompiled"):
        found = mg.compile(f)(np.ones(2))
    assert repr(found) == repr(f(np.ones(2)))


@pytest.mark.parametrize(
    "statement",
    [
        "a[0] += 5", "a[0, 1] += 5", "a[:, 1:] *= 2", "s = a[0, 0]; s += 1", "for r in a: r *= 2",
        "b = copy.copy(a); b += 1", "b = a[[0, 1]]; b += 1", "a += a[0] * 1",
    ],
)  # fmt: skip
def test_a_write_to_an_array_argument_is_numpys(statement):
    exec(f"import copy\ndef f(a):\n {statement}", names := {"__name__": "__main__"})
    f, ours, theirs = mg.compile(names["f"]), np.eye(2), np.eye(2)
    for _ in range(2):
        f(ours), names["f"](theirs)
        assert (ours.tolist(), f.last_call.compiled) == (theirs.tolist(), True)


def test_an_array_argument_is_an_array_to_isinstance():
    assert mg.compile(lambda a: (isinstance(a, np.ndarray), isinstance(a, mg.Tensor)))(
        np.ones(2)
    ) == (True, False)


@mg.compile
def doubled(x):
    return x * 2


def test_a_decorated_function_pickles():
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def trained(change):
    mg.manual_seed(0)
    model = change(nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Dropout(), nn.Linear(4, 2)))
    optimizer, x = mg.optim.Adam(model.parameters(), 0.1), mg.randn(5, 2)
    for _ in range(5):
        optimizer.zero_grad()
        F.cross_entropy(model(x), x.argmax(1)).backward()
        optimizer.step()
    model.eval()
    return model, {**model.state_dict(), "out": model(x)}


def with_compiled_layers(model):
    for k in (0, 2):
        model[k] = mg.compile(model[k])
    return model


@pytest.mark.parametrize("change", [mg.compile, with_compiled_layers])
def test_a_compiled_model_or_layer_is_trained_saved_and_switched_to_eval(change):
    (model, found), (_, expected) = trained(change), trained(lambda model: model)
    assert list(found) == list(expected)
    for key in expected:
        assert_close(found[key], expected[key])
    assert (model if change is mg.compile else model[2]).last_call.compiled


def test_second_derivatives_pass_through_a_result():
    y = mg.compile(lambda x: x**3 * x.exp().log())(x := leaf(2.0))
    (first,) = mg.autograd.grad(y, x, create_graph=True)
    assert_close(mg.autograd.grad(first, x)[0], 48.0)


def test_a_returned_intermediate_has_its_gradient():
    def f(x):
        ((h := x * 2) ** 2).backward()
        return h

    assert mg.compile(f)(leaf(3.0)).grad == 12


@pytest.fixture
def busy_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(before)


def test_threads_share_a_model(busy_threads):
    model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 2))
    f, batches = mg.compile(model), [mg.randn(1 + k % 9, 2) for k in range(200)]
    for found, x in zip(busy_threads.map(f, batches), batches, strict=True):
        assert_close(found, model(x))


def test_threads_add_to_one_gradient_compiled_or_not(busy_threads):
    w = leaf(np.ones(100))

    def step(k):
        (w * 2).sum().backward()

    both = [step, mg.compile(step)]
    list(busy_threads.map(lambda k: both[k % 2](k % 10), range(400)))
    assert (w.grad == 800).all()


def test_a_backward_during_anothers_trace_is_no_part_of_it(busy_threads):
    model = nn.Linear(2, 1)
    f = mg.compile(mg.no_grad(lambda x: model(x)))
    work = [lambda k: f(mg.ones(k // 20 + 1, 2)), lambda k: model(X).backward()]
    list(busy_threads.map(lambda k: work[k % 2](k), range(300)))
    for k in range(0, 300, 20):
        work[0](k)
    assert model.bias.grad == 150


def test_check_passes_a_true_step_and_leaves_the_plain_result():
    def run(wrap):
        mg.manual_seed(0)
        model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
        optimizer = mg.optim.Adam(model.float().parameters(), 0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (loss := F.cross_entropy(model(x), x.argmax(1))).backward()
            optimizer.step()
            return loss

        return [step(mg.randn(8, 2).float()).item() for _ in range(9)]

    assert run(lambda f: mg.compile(f, check=True)) == run(lambda f: f)


@pytest.mark.parametrize(
    ("place", "body"),
    [
        (r"result\[1\]: 1.0 at entry \[0\], where the plain function gives 5.0", "return x, x * k"),
        ("w: ", "w.data += k"),
        (r"w\.grad: ", "(w * k).sum().backward()"),
        (r"args\[0\]: ", "x *= k"),
    ],
)
def test_check_names_the_first_difference_and_changes_nothing(place, body, monkeypatch):
    """A library that has been patched is out of the trace's reach."""
    monkeypatch.setattr(np, "scale", 1, raising=False)
    exec(f"def f(x):\n k = np.scale\n {body}", names := {**NAMES, "w": (w := leaf([0, 0]))})
    f, x = mg.compile(names["f"], check=True), X.clone()
    f(x), f(x)
    np.scale, before = 5, repr((x, w, w.grad))
    with pytest.raises(RuntimeError, match=f"f gives another {place}"):
        f(x)
    assert repr((x, w, w.grad)) == before


def test_a_users_module_may_have_a_librarys_name(tmp_path, monkeypatch):
    own = types.ModuleType("statistics")
    own.__file__, own.k = str(tmp_path / "statistics.py"), 1
    monkeypatch.setitem(sys.modules, "statistics", own)
    f = mg.compile(lambda x: x * own.k)
    f(X)
    own.k = 5
    assert f(X).tolist() == [5, 10]


def test_a_value_that_is_set_from_elsewhere_during_a_trace_stays_set():
    settings = types.SimpleNamespace(k=1)

    class Elsewhere(logging.Filter):  # a trace does not see logging, nor another thread
        def filter(self, record):
            settings.k = 5

    (log := logging.Logger("test")).addFilter(Elsewhere())
    assert mg.compile(lambda x: (settings.k, log.error(""), x * settings.k)[2])(X)[0] == 5
    assert settings.k == 5


def test_a_cache_for_each_shape_is_compiled_once_it_is_full():
    masks = {}
    f = mg.compile(lambda x: x * masks.setdefault(len(x), mg.ones(len(x))))
    with pytest.warns(UserWarning, match="changes masks"):
        for n in [1, 2, 3, 4] * 5:
            f(mg.ones(n))
    assert f.last_call.compiled


def test_a_debugger_is_put_back():
    def debugger(*_):
        return None

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        mg.compile(lambda x: x * 2)(X)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
