"""Each of the layers that load on first use is one step, whose printed rules are right."""

import numpy as np
import pytest
import test_layers
from test_layers import IMAGE, PAIR, hold_to_autodiff, leaves_of, steps_of

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

CASES = {
    "conv_transpose2d": (F.conv_transpose2d, IMAGE, (2, 3, 2, 3), (3,)),
    "conv_transpose1d": (
        lambda x, w: F.conv_transpose1d(x, w, None, 2, 1, 1, 2), (2, 2, 4), (2, 2, 3),
    ),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), (2, 4, 3), (4,), (4,)),
    "instance_norm": (F.instance_norm, IMAGE),
    "rms_norm": (lambda x, w: F.rms_norm(x, 4, w, 0.1), IMAGE, (4,)),
    "cosine_similarity": (F.cosine_similarity, (2, 3), (2, 3)),
    "prelu": (F.prelu, IMAGE, (2,)),
    "prelu, one slope": (F.prelu, IMAGE, (1,)),
    "smooth_l1": (lambda x: F.smooth_l1_loss(x, PAIR, beta=0.5), (6,)),
    **{
        name: (lambda x, name=name: getattr(F, name)(4 * x), (20,))
        for name in ("relu6", "hardtanh", "hardsigmoid", "hardswish", "selu", "mish")
    },
}  # fmt: skip


def group_mean(x):
    """The cases have two groups."""
    groups = x.reshape(len(x), 2, -1)
    return np.broadcast_to(groups.mean(2, keepdims=True), groups.shape).reshape(x.shape)


@pytest.mark.parametrize("case", CASES)
def test_the_printed_rules_agree_with_autodiff(case, monkeypatch):
    def with_more(shape, *rest, known=test_layers.functions):
        return {**known(shape, *rest), "group_mean": group_mean}

    monkeypatch.setattr(test_layers, "functions", with_more)
    function, *shapes = CASES[case]
    leaves = leaves_of(*shapes)
    assert len(steps_of(hold_to_autodiff(function(*leaves), leaves))) == 1


@pytest.mark.parametrize(
    ("layer", "kind"),
    [
        (nn.MaxPool1d(2), "max_pool1d"),
        (nn.AvgPool1d(2), "avg_pool1d"),
        (nn.AdaptiveAvgPool2d(2), "adaptive_avg_pool2d"),
        (nn.AdaptiveMaxPool1d(3), "adaptive_max_pool1d"),
        (nn.Upsample(7, mode="linear"), "interpolate"),
    ],
)
def test_a_layer_that_is_told_in_words_is_one_step(layer, kind):
    explanation = mg.explain(layer(*leaves_of((2, 3, 4))).sum())
    assert [step.op.name for step in steps_of(explanation)] == [kind]


def test_attention_and_the_cells_are_told_by_their_parts():
    [x] = leaves_of((3, 4))
    out = nn.GRUCell(4, 2)(nn.TransformerEncoderLayer(4, 2, 5, 0.0)(x))
    kinds = [step.op.name for step in steps_of(mg.explain(out.sum(), limit=500))]
    assert kinds == ["scaled_dot_product_attention", "layer_norm", "layer_norm", "gru_cell"]
