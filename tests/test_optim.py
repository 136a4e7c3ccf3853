"""Optimizers on their own. tests/nn/test_same_as_pytorch.py holds them to PyTorch's trajectory."""

import numpy as np
import pytest
from helpers import assert_close, leaf

import minigrad as mg
from minigrad import optim

ALL = [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop]


def step(optimizer, w):
    optimizer.zero_grad()
    (w * w).sum().backward()
    optimizer.step()


def test_a_parameter_listed_twice_is_stepped_once():
    w = leaf([1.0])
    step(optim.SGD([w, w], 0.1), w)
    assert_close(w, [0.8])


def test_adams_first_step_has_the_length_of_its_rate():
    w = leaf([3.0, -500.0])
    step(optim.Adam([w], 0.1, eps=0), w)
    assert_close(w, [2.9, -499.9])


def test_loaded_state_is_not_shared():
    w, v = leaf([1.0]), leaf([5.0])
    first, second = optim.Adam([w]), optim.Adam([v])
    step(first, w)
    second.load_state_dict(first.state_dict())
    step(second, v)
    second.param_groups[0]["lr"] = 7
    assert (first.state[w]["step"], second.state[v]["step"]) == (1, 2)
    assert_close(first.state[w]["exp_avg"], [0.2])
    assert first.param_groups[0]["lr"] == 1e-3


@pytest.mark.parametrize("kind", ALL)
def test_float32_stays_float32_and_an_earlier_graph_is_unharmed(kind):
    w = leaf([1.0, 2.0], np.float32)
    earlier = (w**3).sum()
    step(kind([w], lr=np.float64(0.1), weight_decay=np.float64(0.1)), w)
    assert w.dtype == mg.float32
    assert_close(mg.autograd.grad(earlier, w)[0], [3, 12])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: optim.Adam([leaf([1.0, 2.0])]), r"shape \(2,\), where \(1,\)"),
        (lambda: optim.SGD([leaf([1.0])]), "not the state of"),
        (lambda: optim.Adam([leaf([1.0]), leaf(1.0)]), r"hold \[2\] parameters"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(other, message):
    w, theirs = leaf([1.0]), other()
    ours = optim.Adam([w], 0.5)
    step(ours, w)
    step(theirs, theirs.param_groups[0]["params"][0])
    with pytest.raises(ValueError, match=message):
        ours.load_state_dict(theirs.state_dict())
    assert ours.param_groups[0]["lr"] == 0.5
    assert_close(ours.state[w]["exp_avg"], [0.2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD(mg.nn.Linear(1, 1)), r"model.parameters\(\)"),
        (lambda: optim.SGD([]), "no parameters"),
        (lambda: optim.SGD([leaf(1.0) * 2]), "computed from other tensors"),
        (lambda: optim.SGD([leaf(1.0)], -1), "lr cannot be -1"),
        (lambda: optim.SGD([leaf(1.0)], nesterov=True), "momentum above 0"),
        (lambda: optim.Adam([leaf(1.0)], betas=(0.9, 1)), "betas"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_an_optimizer_of_your_own():
    class Adagrad(optim.Optimizer):
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    total = self.state[p].setdefault("total", mg.zeros_like(p))
                    p.data.addcdiv_(
                        p.grad, total.addcmul_(p.grad, p.grad).sqrt(), value=-group["lr"]
                    )

    w = leaf([2.0])
    optimizer = Adagrad([w], {"lr": 0.5})
    step(optimizer, w)
    step(optimizer, w)
    assert_close(w, [2 - 0.5 - 0.5 * 3 / 5])


def test_a_schedule_takes_a_new_group_and_resumes_a_callable_object():
    class Decay:
        rate = 1.0

        def __call__(self, epoch):
            return self.rate**epoch

    first, second = (optim.lr_scheduler.LambdaLR(optim.SGD([leaf(1.0)], 1), Decay()) for _ in "ab")
    first.lr_lambdas[0].rate = 0.5
    second.load_state_dict(first.state_dict())
    second.optimizer.add_param_group({"params": [leaf(1.0)], "lr": 3})
    second.step()
    assert second.get_last_lr() == [0.5, 3]
