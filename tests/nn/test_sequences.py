"""Attention, the transformer, the cells and packed sequences, against PyTorch and compiled."""

import numpy as np
import pytest
from helpers import assert_close

import minigrad as mg
from minigrad import nn

torch = pytest.importorskip("torch")

# Each is a module, and a call of it. x is (5, 3, 4) and y is (2, 3, 4), steps first.
CALLS = [
    ("MultiheadAttention(4, 2)", "m(y, x, x, padding, attn_mask=blocked)"),
    ("MultiheadAttention(4, 2)", "m(y, x, x, attn_mask=per_head, average_attn_weights=False)"),
    ("MultiheadAttention(4, 2)", "m(y[:, 0], x[:, 1], x[:, 2], padding[1])"),
    ("MultiheadAttention(4, 2, 1.0)", "m(y, x, x)"),
    (
        "MultiheadAttention(4, 2, bias=False, kdim=3, vdim=2, batch_first=True)",
        "m(y, x[:2, :, :3], x[3:, :, :2], need_weights=False)[0]",
    ),
    (
        "TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0), 2, nn.LayerNorm(4), False)",
        "m(x, causal, is_causal=True)",
    ),
    (
        "TransformerDecoderLayer(4, 2, 6, 0.0, nn.PReLU(), norm_first=True)",
        "m(y, x, memory_mask=blocked, memory_key_padding_mask=padding)",
    ),
    (
        "Transformer(4, 2, 1, 2, 6, 0.0, batch_first=True)",
        "m(x.transpose(0, 1), y.transpose(0, 1), causal < 0, causal[:2, :2], blocked, padding)",
    ),
    ("LSTMCell(4, 4)", "m(x[0], m(x[1], (y[0], y[1])))"),
    ("GRUCell(4, 4)", "m(x[0], y[0])"),
    ("RNNCell(4, 4)", "m(x[0, 0], y[0, 0])"),
    ("TripletMarginLoss(2.0, 1.0, swap=True)", "m(x[0], x[1], y[0])"),
    ("GRU(4, 4, 2)", "m(rnn.pack_padded_sequence(x, [2, 5, 3], False, False), y)[1]"),
    (
        "LSTM(4, 2, 2, bidirectional=True)",
        "rnn.pad_packed_sequence(m(rnn.pack_sequence([y[0, :1], x[:, 0]], False))[0],"
        " True, 7, 6)[0]",
    ),
    ("LSTM(4, 2, bidirectional=True)", "m(rnn.pack_padded_sequence(x, [4, 4, 1]))[1]"),
    ("Identity()", "rnn.pad_sequence([y[0], x[:, 0]], True, -1.0, 'left')"),
]


def derivatives(lib, module, call):
    """A function that gives the results, their gradients, and the gradients of those."""
    names = {
        "m": module,
        "rnn": lib.nn.utils.rnn,
        "padding": lib.tensor(np.arange(5) >= np.c_[[5, 3, 4]]),
        "blocked": lib.tensor(np.eye(2, 5, 1, dtype=bool)),
        "per_head": lib.tensor(np.sin(np.arange(60)).reshape(6, 2, 5)),
        "causal": lib.nn.Transformer.generate_square_subsequent_mask(5, dtype=lib.float64),
    }
    run = eval(f"lambda x, y: {call}", names)

    def f(x, y):
        outs = out if isinstance(out := run(x, y), tuple) else (out,)
        leaves, loss = [x, y, *module.parameters()], sum(out.sin().sum() for out in outs)
        first = lib.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        total = sum(g.square().sum() for g in first)
        return *outs, *first, *lib.autograd.grad(total, leaves, materialize_grads=True)

    return f


def inputs(lib, seed):
    rng = np.random.default_rng(seed)
    return [lib.tensor(rng.normal(size=(n, 3, 4)), requires_grad=True) for n in (5, 2)]


@pytest.mark.parametrize(("code", "call"), CALLS)
def test_values_and_two_derivatives_are_pytorchs_plain_and_compiled(code, call):
    torch.manual_seed(0)
    ours, theirs = (eval(f"nn.{code}", {"nn": lib.nn}).double() for lib in (mg, torch))
    for p in theirs.parameters():
        torch.nn.init.uniform_(p, -1, 1)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # has second ones
        expected = derivatives(torch, theirs, call)(*inputs(torch, 1))
    plain = derivatives(mg, ours, call)
    compiled = mg.compile(plain)
    compiled(*inputs(mg, 0))
    for f in (plain, compiled):
        for a, b in zip(f(*inputs(mg, 1)), expected, strict=True):
            assert_close(a, b.detach().numpy(), rtol=1e-8, atol=1e-9)
    assert compiled.last_call.compiled


def test_a_packed_sequence_has_pytorchs_fields_and_lengths():
    def fields(lib):
        x = lib.arange(12).reshape(3, 4)
        packed = lib.nn.utils.rnn.pack_padded_sequence(x, lib.tensor([2, 4, 3]), True, False)
        return [part.tolist() for part in (*packed, *lib.nn.utils.rnn.pad_packed_sequence(packed))]

    assert fields(mg) == fields(torch)


def test_attention_drops_the_same_weights_in_both_results():
    attention, x = nn.MultiheadAttention(4, 1, 0.5, bias=False), mg.randn(6, 4)
    out, weights = attention(x, x, x)
    assert (weights == 0).any()
    assert_close(out, attention.out_proj(weights @ x @ attention.in_proj_weight[8:].T), 1e-10)
