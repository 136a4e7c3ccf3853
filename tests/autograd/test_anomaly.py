import math
import threading

import numpy as np
import pytest
from helpers import leaf
from hypothesis import given, settings
from records import RECORDS

import minigrad as mg
import minigrad.nn.functional as F
from minigrad.autograd import detect_anomaly


def test_the_saturated_neuron():
    y = leaf(40)
    q = mg.sigmoid(y)
    with pytest.raises(RuntimeError) as caught, detect_anomaly():
        mg.log(1 - q)
    assert str(caught.value) == (
        f'File "{__file__}", line {caught.tb.tb_lineno}, in log: q rounded to 1.0 at y = 40,'
        " so log(1 − q) is −inf; use binary_cross_entropy_with_logits"
    )


FAULTS = [
    (lambda x: x.log(), [1, 0], r"in log: x is 0, so log\(x\) is −inf at entry \[1\]"),
    (lambda x: np.log(x), [1, -2], "x is −2, outside the domain of log"),
    (lambda x: x.sqrt(), [-1, 1], r"outside the domain of sqrt.*NaN at entry \[0\]"),
    (lambda x: x.sqrt(), [1, 0], "backward step of sqrt: the slope of sqrt is inf where x is 0"),
    (lambda x: 3 / x, [1, 0], "the divisor x is 0, so 3/x is inf"),
    (lambda x: x.exp(), [1, 1000], "exp overflows float64 where x is 1000.*logsumexp"),
    (lambda x: x.softmax(0).log(), [0, -900], "rounded to 0.0 at x = −900.*use log_softmax"),
    (lambda x: mg.where(x > 0, x.sqrt(), 0), [1, 0], "unused branch of a where.*guard the input"),
    (lambda x: mg.where(x > 0, x.log(), 0), [1, -1], "unused branch of a where"),
    (lambda x: (x - math.inf).softmax(0), [1, 2], "every logit of a row is −inf"),
    (lambda x: x * 2, [1, math.nan], r"x was already NaN at entry \[1\]"),
    (lambda x: (x * 1e-300 * 1e300) * 1e300, [1e-9], "overflows, so the gradient"),
]


@pytest.mark.parametrize(("f", "x", "message"), FAULTS)
def test_each_fault_is_named_at_its_line_and_explain_marks_it(f, x, message):
    x = leaf(x, name="x")
    with pytest.raises(RuntimeError, match=message) as caught, detect_anomaly():
        f(x).sum().backward()
    assert f"line {f.__code__.co_firstlineno}," in str(caught.value)
    assert x.grad is None
    with np.errstate(all="ignore"):
        explanation = mg.explain(f(x).sum())
    assert str(caught.value).endswith(explanation.anomaly)
    assert f"Anomaly: {explanation.anomaly}" in str(explanation)
    assert "mg-box mg-anomaly" in explanation.to_svg()


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_mask_is_no_anomaly(create_graph):
    z, hidden = leaf([[1, 2, 3]]), np.array([[False, False, True]])
    with detect_anomaly():
        for scores in (z.masked_fill(hidden, -math.inf), z + np.where(hidden, -np.inf, 0)):
            loss = F.cross_entropy(scores, [0]) + mg.info.entropy(scores.softmax(1)).sum()
            loss = loss + F.cross_entropy(scores, [[0.5, 0.5, 0]]) + scores.logsumexp(1).sum()
            loss.backward(create_graph=create_graph)
    assert z.grad.isfinite().all()


@pytest.mark.parametrize("name", RECORDS)
def test_no_false_alarm(name):
    @settings(max_examples=3)
    @given(RECORDS[name].samples)
    @detect_anomaly()
    def check(sample):
        leaves = [leaf(x) for x in sample[0]]
        RECORDS[name].call(mg, *leaves, **sample[1]).sum().backward()
        assert leaves[0].grad.isfinite().all()

    check()


def test_a_custom_op_is_named():
    class Broken(mg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.numpy() * 2)
        backward = staticmethod(lambda ctx, g: g * math.nan)

    with pytest.raises(RuntimeError, match=r"mend Broken\.backward"), detect_anomaly():
        Broken.apply(leaf(1)).backward()


def test_it_ends_with_its_block_and_stays_in_its_thread():
    results = []
    with detect_anomaly():
        other = threading.Thread(target=lambda: results.append(leaf(math.nan) * 2))
        other.start()
        other.join()
    assert results[0].isnan() and (leaf(math.nan) * 2).isnan()
