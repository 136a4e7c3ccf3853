"""What a compiled function traces again for, what it refuses, and the code that it shows."""

import ast
import collections
import copy
import itertools
import pickle
import re

import numpy as np
import pytest
from helpers import Cube, assert_close, leaf
from scipy import special

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.jit.cache import MOST_TRACES

X, LABELS = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, 3.0]]), np.array([0, 1, 1])


def training():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout())
    optimizer = mg.optim.Adam(model.parameters())

    def state():
        grads = [p.grad for p in model.parameters()]
        return repr((model.state_dict(), optimizer.state_dict(), grads, mg.get_rng_state()))

    return model, optimizer, state


def test_it_traces_once_for_each_kind_of_call():
    traces = []

    @mg.compile
    def f(x, power=2):
        traces.append(power)
        return x**power

    calls = [(X,), (X + 1,), (X[:2],), (X.astype("f"),), (X, 3), (X, 3.0), (X, 3), (X,)]
    for args in calls:
        assert_close(f(*args), np.power(*(*args, 2)[:2]))
    assert traces == [2, 2, 2, 3, 3.0]
    assert_close(f(X, power=1), X)


def test_a_schedule_causes_no_new_trace():
    (model, optimizer, _), traces = training(), []
    scheduler = mg.optim.lr_scheduler.StepLR(optimizer, 1)

    @mg.compile
    def step():
        traces.append(None)
        optimizer.zero_grad()
        F.cross_entropy(model(X), LABELS).backward()
        optimizer.step()

    for _ in range(4):
        step()
        scheduler.step()
    assert len(traces) == 1


def test_a_rebound_variable_or_a_replaced_layer_is_noticed():
    scale, model = 2.0, nn.Sequential(nn.Identity())
    f = mg.compile(lambda x: model(x) * scale)
    assert_close(f(X), 2 * X)
    scale = 3.0
    assert_close(f(X), 3 * X)
    model[0] = nn.ReLU()
    assert_close(f(X), 3 * X.clip(0))
    model = nn.Tanh()
    assert_close(f(X), 3 * np.tanh(X))


def test_a_state_that_is_set_on_a_module_causes_no_new_trace():
    model, traces = nn.Identity(), []
    model.total, model.scale = mg.zeros(2), 1

    @mg.compile
    def add(x):
        traces.append(None)
        model.total = model.total + x * model.scale

    add(X[0])
    count = len(traces)
    add(X[1])
    model.total = model.total * 2
    add(X[2])
    assert len(traces) == count
    assert_close(model.total, 2 * (X[0] + X[1]) + X[2])
    model.total, model.scale = mg.zeros(2), 3
    add(X[0])
    assert_close(model.total, 3 * X[0])


@pytest.mark.parametrize("name", ["total", "_total"])
def test_a_model_is_reset_through_its_compiled_form(name):
    class Sum(nn.Module):
        def forward(self, x):
            setattr(self, name, getattr(self, name, 0) + x)
            return getattr(self, name)

    model, one = mg.compile(Sum()), mg.tensor(1.0)
    assert [model(one), model(one)] == [1, 2]
    setattr(model, name, mg.tensor(10.0))
    assert [model(one), getattr(model, name)] == [11, 11]
    delattr(model, name)
    assert model(one) == 1


def test_a_compiled_method_takes_an_attribute():
    f = mg.compile(nn.Tanh().forward)
    f.label = "squash"
    assert f.label == "squash"


def test_the_cache_is_bounded():
    f = mg.compile(lambda x: x + 1)
    with pytest.warns(UserWarning, match="traced more than") as caught:
        for n in range(MOST_TRACES + 5):
            f(mg.ones(n))
    assert (len(caught), len(f._traces)) == (1, MOST_TRACES)


@pytest.mark.parametrize("calls_before", [0, 2])
def test_a_bad_label_raises_and_changes_nothing(calls_before):
    model, optimizer, state = training()

    @mg.compile
    def step(x, labels, more_labels):
        for these in (labels, more_labels):
            optimizer.zero_grad()
            F.cross_entropy(model(x), these).backward()
            optimizer.step()

    for _ in range(calls_before):
        step(X, LABELS, LABELS)
    before = state()
    with pytest.raises(IndexError, match="class -1 at position 0"):
        step(X, LABELS, LABELS - 1)
    assert state() == before


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x.sum().item(), "Return the tensor"),
        (lambda x: x if x.sum() > 0 else -x, "mg.where"),
        (lambda x: print(x), "cannot read"),
        (lambda x: mg.full((2,), x.mean()), "cannot read"),
        (lambda x: x[x > 0], "shape of x.mask. depends on the data"),
        (lambda x: mg.manual_seed(0), "only once"),
        (lambda x: mg.autograd.detect_anomaly()(mg.exp)(x), "round the call"),
    ],
)
def test_a_refusal_names_the_users_line(f, message):
    with pytest.raises(RuntimeError, match=message) as error:
        mg.compile(f)(X)
    assert f'{__file__}", line {f.__code__.co_firstlineno}:' in str(error.value)


def test_what_would_happen_only_once_is_refused():
    (model, optimizer, state), log = training(), []
    scheduler, outer = mg.optim.lr_scheduler.StepLR(optimizer, 1), leaf(1.0) * 2
    before = state()
    for message, f in {
        "keeps a tensor": lambda x: log.append(model(x)),
        "scheduler.step": lambda x: (model(x), scheduler.step()),
        r"setting Sequential\.calls": lambda x: setattr(model, "calls", 1),
        r"setting Linear\.bias": lambda x: setattr(model[0], "bias", None),
        r"setting BatchNorm1d\.running_var": lambda x: delattr(model[1], "running_var"),
        "building an optimizer": lambda x: mg.optim.SGD(model.parameters()),
        "an optimizer's state": lambda x: optimizer.state.clear(),
        "changed in Python": lambda x: optimizer.param_groups[0].update(lr=5),
        "computed outside": lambda x: (model(x) * outer).sum().backward(),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            mg.compile(f)(X)
        assert state() == before
    with pytest.raises(RuntimeError, match="cannot change a list"):
        mg.compile(lambda xs: xs.append(xs[0] + 1))([X])


def test_a_refused_call_leaves_a_modules_containers_as_they_were():
    model = nn.Identity()
    model.kept = {"states": [1.0], "recent": collections.deque([2.0], maxlen=1)}
    before = copy.deepcopy(model.kept)

    def keep(x):
        model.kept["states"][0] = model.kept["last"] = x * 2
        model.kept["recent"].append(x * 3)

    with pytest.raises(RuntimeError, match="keeps a tensor"):
        mg.compile(keep)(X)
    assert model.kept == before


def test_an_argument_cannot_be_kept_in_a_modules_window():
    model = nn.Identity()
    model.recent = collections.deque(maxlen=3)
    with pytest.raises(RuntimeError, match="keeps a tensor"):
        mg.compile(lambda x: model.recent.append(x) or sum(model.recent))(X)
    assert not model.recent


def test_a_new_attribute_on_each_call_is_made_on_each_call():
    model, names = nn.Identity(), map("h{}".format, itertools.count())
    f = mg.compile(lambda x: setattr(model, next(names), x * 2))
    with pytest.warns(UserWarning, match="changes names"):
        f(X), f(X)
    assert list(vars(model)) == ["h0", "h1"]


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a.std(),
        lambda a: (2 * a - a.mean(axis=0)).var(axis=1),
        lambda a: np.tanh(a).T[1:].std(ddof=1),
        lambda a: np.concatenate([a, a]).astype("f").std(),
        lambda a: abs(-(a**2)).max(1)[0],
        lambda a: (X.T @ a).min(axis=1, keepdims=True),
        lambda a: np.stack([X, np.where(a > 0, a, 0)])[[1, 1]].std(),
        lambda a: a.transpose(),
        lambda a: a.transpose(1, 0).transpose(0, 1),
        lambda a: a[0].repeat(2),
        lambda a: a.repeat(2, 1),
        lambda a: a.sort(),
        lambda a: a[mg.tensor([0, 1])].std(),
        lambda a: mg.grad(lambda x: (x**2).sum())(a * 2).std(),
    ],
)
def test_a_method_that_means_something_else_to_an_array_is_refused(f):
    with pytest.raises(RuntimeError, match=r"an array's \w+\(\) differs"):
        mg.compile(f)(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: mg.tanh(a).std(),
        lambda a: (F.relu(a) + a).transpose(0, 1),
        lambda a: mg.cat([a, a]).max(1)[0],
        lambda a: mg.as_tensor(a).var(0),
        lambda a: mg.from_numpy(a)[0].repeat(2),
        lambda a: (a * mg.tensor(X)).std(),
        lambda a: mg.contiguous(a).std(),
        lambda a: F.dropout(a, training=False).std(),
        lambda a: mg.grad(lambda x: x.std(correction=1))(a),
        lambda a: a.transpose(1, 0) / a.max(),
        lambda a: a.max(keepdims=True),
        lambda a: nn.Sequential(nn.ReLU())(a),
        lambda a: np.std(a, axis=0) + np.max(a, 0),
    ],
)
def test_it_is_allowed_where_the_meaning_is_the_same(f):
    compiled = mg.compile(f)
    for a in (X, X**2):
        assert_close(compiled(a), f(a))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: a.std(), RuntimeError, r"Write np\.std"),
        (lambda a: a.sort(), RuntimeError, r"Write np\.sort"),
        (lambda a: a.repeat(2, axis=0), RuntimeError, r"Write np\.repeat"),
        (lambda a: np.median(a), RuntimeError, "NumPy's functions"),
        (lambda a: a.fill(0), AttributeError, "array argument is a tensor.*'fill'"),
    ],
)
def test_a_refusal_of_array_code_says_what_will_work(f, error, message):
    with pytest.raises(error, match=message):
        mg.compile(f)(X)


@pytest.mark.parametrize(
    "expression",
    [
        "a.dot(a.T)", "a.dot(2)", "a.copy()", "a.ravel()", "a.clip(0, 1)", "a.swapaxes(0, 1)",
        "a.take([1, 0], axis=1)", "a.take(a.argmax())", "a.diagonal()", "a.cumsum()", "np.sort(a)",
        "np.repeat(a, 2, axis=0)", "np.pad(a, 1)", "np.tile(a, 2)", "np.moveaxis(a, 0, 1)",
        "np.take_along_axis(a, a.argmax(axis=1, keepdims=True), 1)", "np.tensordot(a, a)",
        "np.append(a, 1)", "np.average(a, 1, [1, 2])", "np.kron(a, a)", "np.linalg.det(a.T @ a)",
        "np.inner(a, a)", "np.hypot(a, 2)", "np.diff(a)", "np.column_stack([a, a])",
        "np.cosh(a)", "np.ceil(a)", "special.expit(a)", "special.erf(a)",
        "np.pad(mg.tanh(a), 1)", "np.append(a, mg.tanh(a))",
    ],
)  # fmt: skip
def test_numpys_spellings_compile(expression):
    f = eval(f"lambda a: {expression}", {"np": np, "mg": mg, "special": special})
    compiled = mg.compile(f)
    for a in (X, X**2, -X):
        assert_close(compiled(a), f(a))


def test_a_result_passes_its_gradient_on():
    model = nn.Linear(2, 2)
    (mg.compile(model)(X).sum() + model.bias.sum()).backward()
    assert_close(model.weight.grad, [X.sum(0)] * 2)
    assert model.bias.grad.tolist() == [4, 4]


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: (x, x**3), 13),
        (lambda x: (h := x * 2, h * h), 9),
        (lambda x: (w := mg.ones((), requires_grad=True), w * x), 3),
    ],
)
def test_a_pass_that_wants_only_some_gradients_leaves_no_result_out(f, expected):
    compiled = mg.compile(f)
    for _ in range(2):
        source, result = compiled(leaf(2.0))
        assert mg.autograd.grad(result + source, source, retain_graph=True) == (expected,)
        (result + source).backward(inputs=source)
        assert source.grad == expected


def test_a_graph_that_was_freed_inside_is_freed_outside():
    def f(x):
        (loss := x * x * x).backward()
        return loss

    loss = mg.compile(f)(x := leaf(2.0))
    for again in (loss.backward, lambda: mg.autograd.grad(loss + x, x)):
        with pytest.raises(RuntimeError, match="retain_graph"):
            again()


def test_a_gradient_that_need_not_pass_through_a_result_is_given():
    f, x, w = mg.compile(lambda x, w: (x * 2, w * 3)), leaf(1.0), leaf(1.0)
    (a, b), (later, _) = f(x, w), f(x, w)
    assert mg.autograd.grad(5 * a + 7 * b + later, [a, b]) == (5, 7)
    assert mg.autograd.grad(a * w, w) == (2,)


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_tensor_that_gains_a_graph_in_place_passes_a_gradient_on(as_argument):
    w, total = leaf(2.0), mg.tensor(0.0)
    add = mg.compile(lambda into=total: into.add_(w * w))
    for expected in (4, 8, 12):
        add(*[total] * as_argument)
        assert total == expected
        assert mg.autograd.grad(total + w, w, retain_graph=True) == (expected + 1,)


def test_a_new_leaf_comes_back_as_a_leaf():
    w = mg.compile(lambda x: (x * 2).detach().requires_grad_())(leaf(1.0))
    (w * w).backward()
    assert w.grad == 4


def test_a_new_leaf_comes_back_with_its_gradient():
    @mg.compile
    def saliency(x):
        x = x.detach().requires_grad_()
        (x * x).backward()
        return x

    for value in (2.0, 3.0):
        x = saliency(mg.tensor(value))
        assert x.grad == 2 * value
        (10 * x).backward()
        assert x.grad == 2 * value + 10


def test_a_forgotten_zero_grad_still_warns():
    model, optimizer, _ = training()
    step = mg.compile(lambda: (F.cross_entropy(model(X), LABELS).backward(), optimizer.step()))
    with pytest.warns(UserWarning, match="zero_grad") as caught:
        for _ in range(4):
            step()
    assert len(caught) == 1


def test_a_result_is_out_of_reach_of_later_calls_and_writes():
    f, x = mg.compile(lambda x: (x.T, x * 2 + 1)), X.copy()
    view, computed = f(x)
    x += 1
    f(x)
    assert_close(view, X.T)
    assert_close(computed, X * 2 + 1)


def test_the_source_is_lean():
    @mg.compile
    def f(x):
        x.cos()
        scale = mg.ones(2).cumsum(0)
        return (x.exp() * x.exp() + 1) * scale

    assert_close(f(X), (np.exp(2 * X) + 1) * [1, 2])
    code = re.sub(" *#.*", "", f.source)
    assert [code.count(word) for word in ("cos", "cumsum", "np.exp", "*=", "+=")] == [0, 0, 1, 2, 1]


def test_the_source_of_a_neuron_is_the_backward_pass_by_hand():
    def loss(w, x, p):
        y = x @ w
        return F.binary_cross_entropy_with_logits(y, p)

    f = mg.compile(mg.grad(loss))
    assert_close(f(X[0], X[1], np.float64(1)), X[1] * (0.5 - 1))
    assert "y = x @ w" in f.source and "d_w = d_y * x" in f.source


@pytest.mark.parametrize("name", ["np", "class", "a\nimport os", "重み", "1", "ﬁ", "", "None", "x"])
def test_a_name_stays_a_name(name):
    w, v = leaf([2.0], name=name), leaf([3.0], name="fi")
    f = mg.compile(lambda x: (w * v * x[name]).exp().sum().backward())
    f({name: mg.ones(1)})
    assert_close(w.grad, [3 * np.exp(6)])
    assert [type(node) for node in ast.parse(f.source).body] == [ast.FunctionDef]


def test_a_method():
    class Net(nn.Linear):
        @mg.compile
        def predict(self, x):
            return self(x).argmax(1)

    for net in (Net(2, 5), Net(2, 5)):
        assert net.predict(X).tolist() == net(X).argmax(1).tolist()


def test_attributes_and_items_that_the_function_names_are_watched():
    class Trainer:
        def __init__(self):
            self.model, self.settings = nn.Linear(2, 2), {"scale": 1.0}

        def helper(self, x):
            return x @ self.model.weight * self.settings["scale"]

        def step(self, x):
            return self.helper(x)

    trainer = Trainer()
    f = mg.compile(trainer.step)
    for change in (
        list,
        lambda: trainer.settings.update(scale=2.0),
        lambda: setattr(trainer, "model", nn.Linear(2, 2)),
        lambda: setattr(trainer.model, "weight", nn.Parameter(mg.eye(2))),
    ):
        change()
        assert_close(f(X), trainer.step(X))


def test_a_counter_or_an_iterator_gets_a_warning():
    t, batches = 0, iter([X])

    def count():
        nonlocal t
        t += 1

    for f, name in ((count, "t"), (lambda: next(batches), "batches")):
        with pytest.warns(UserWarning, match=f"changes {name}, which happens only when"):
            mg.compile(f)()


def test_an_optimizer_of_your_own_can_load_its_state_between_calls():
    class Momentum(mg.optim.Optimizer):
        def step(self):
            w.data -= self.state[w]["v"].add_(1)

    w = leaf([0.0])
    optimizer = Momentum([w], {})
    optimizer.state[w]["v"] = mg.zeros(1)
    step, saved = mg.compile(optimizer.step), optimizer.state_dict()
    step(), step(), optimizer.load_state_dict(saved), step()
    assert w.tolist() == [-(1 + 2 + 1)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_compiled_model_uses_its_own_weights(duplicate):
    model = mg.compile(nn.Linear(2, 2, bias=False))
    before = model(X)
    twin = duplicate(model)
    twin.weight.data *= 2
    assert_close(twin(X), 2 * before)


def test_numpy_arguments():
    w, f = mg.ones(2).float(), mg.compile(lambda a, s, k: mg.from_numpy(a.astype("f"))[:k] * w * s)
    for s in np.linspace(1, 2, 2):
        out = f(X, s, np.int64(2))
        assert (out.dtype, out.tolist()) == (mg.float32, (X[:2] * s).tolist())
    shift, a = mg.compile(lambda a, b: (a.__iadd__(1), b * 1)[1]), np.zeros(1)
    assert (shift(a, np.zeros(1)).tolist(), shift(a, a).tolist()) == ([0], [2])


def test_a_leaf_that_is_returned_is_itself():
    @mg.compile
    def step(w):
        w.grad = None
        (w * w).backward()
        w.data -= 0.25 * w.grad
        return w

    w = leaf(4.0)
    assert step(step(w)) is w and w == 1
    assert mg.compile(lambda: w)() is w


def test_plain_sgd_follows_its_settings():
    w = leaf(0.0)
    optimizer = mg.optim.SGD([w], 1)
    step = mg.compile(lambda: (optimizer.zero_grad(), w.clone().backward(), optimizer.step()))
    for settings, expected in [({}, -1), ({"lr": 2}, -3), ({"maximize": True}, -1)]:
        optimizer.param_groups[0].update(settings)
        step()
        assert w == expected


def test_a_custom_ops_recorded_backward_is_traced():
    first = mg.compile(lambda x: mg.autograd.grad(Cube.apply(x), x, create_graph=True)[0])
    second = mg.compile(mg.grad(mg.grad(Cube.apply)))
    for x in (1.0, 2.0):
        assert (first(leaf(x)).item(), second(mg.tensor(x)).item()) == (3 * x**2, 6 * x)
