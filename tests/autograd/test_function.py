from types import SimpleNamespace

import numpy as np
import pytest
from helpers import assert_close, leaf

import minigrad as mg
from minigrad.autograd import Function, gradcheck, gradgradcheck


def op(forward, backward, name="Mine"):
    return type(
        name, (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    ).apply


def saving(f):
    def forward(ctx, *xs):
        ctx.save_for_backward(*xs, out := f(*xs))
        return out

    return forward


class Polar(Function):
    calls = 0

    @staticmethod
    def forward(r, label, angle):
        return r * angle.cos(), r * angle.sin(), (r > 0).double()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.r = inputs[0]
        ctx.save_for_backward(*output[:2])
        ctx.mark_non_differentiable(output[2])

    @staticmethod
    def backward(ctx, gx, gy, _):
        Polar.calls += 1
        x, y = ctx.saved_tensors
        return (gx * x + gy * y) / ctx.r, None, gy * x - gx * y


def test_several_inputs_and_outputs_to_second_order():
    inputs = (leaf([1.5, 2]), "label", leaf(0.3))
    assert gradcheck(Polar.apply, inputs) and gradgradcheck(Polar.apply, inputs)
    x, y, flag = Polar.apply(*inputs)
    Polar.calls = 0
    (x * y).sum().backward()
    assert (Polar.calls, flag.requires_grad) == (1, False)


def test_a_later_update_does_not_reach_what_was_saved():
    exp, x = op(saving(mg.exp), lambda ctx, g: g * ctx.saved_tensors[1]), leaf(1)
    y = exp(x)
    y += 5
    x.data += 5
    y.backward()
    assert_close(x.grad, np.e)


def test_an_op_in_numpy_has_one_derivative_and_refuses_a_second():
    arctan = op(
        saving(lambda x: np.arctan(x.numpy())),
        lambda ctx, g: g.numpy() / (1 + ctx.saved_tensors[0].numpy() ** 2),
    )
    assert mg.grad(arctan)(2.0) == 0.2
    for second in (
        lambda: mg.jvp(arctan, 2.0, 1.0),
        lambda: mg.hessian(lambda x: x * arctan(x))(2.0),
    ):
        with pytest.raises(RuntimeError, match=r"Mine\.backward left"):
            second()


def test_a_second_derivative_through_numpy_is_refused_even_with_a_constant_upstream():
    square = op(saving(mg.square), lambda ctx, g: g * 2 * ctx.saved_tensors[0].numpy())
    with pytest.raises(RuntimeError, match="left"):
        mg.hessian(square)(2.0)


def test_a_constant_slope_has_second_derivative_zero():
    assert mg.hessian(op(lambda ctx, x: 3 * x, lambda ctx, g: 3 * g))(2.0) == 0


@pytest.mark.parametrize(
    ("backward", "message"),
    [(lambda ctx, g: (g, g), "2 gradients for 1"), (lambda ctx, g: g[:1], r"shape \(1,\)")],
)
def test_a_malformed_backward_is_named(backward, message):
    with pytest.raises(ValueError, match=message):
        op(lambda ctx, x: x * 2, backward)(leaf([1, 2])).sum().backward()


def test_gradcheck_notices_and_restores():
    wrong, x = op(saving(mg.square), lambda ctx, g: g * ctx.saved_tensors[0]), leaf([1, 2])
    assert not gradcheck(wrong, x, raise_exception=False)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        gradcheck(wrong, (x,))
    assert (x.tolist(), x.grad) == ([1, 2], None)
    assert gradcheck(lambda _: x.exp(), x)


def test_gradgradcheck_notices_a_saved_value_that_is_taken_for_a_constant():
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    sin = op(forward, lambda ctx, g: g * ctx.slope)
    assert gradcheck(sin, leaf([1, 2]))
    assert not gradgradcheck(sin, leaf([1, 2]), raise_exception=False)


@pytest.mark.parametrize(
    "slope",
    [
        lambda ctx, g: g.numpy() * 3 * ctx.x**2,
        lambda ctx, g: g * (3 * ctx.x**2),
        lambda ctx, g: g * 3 * ctx.saved_tensors[0].detach().numpy() ** 2,
        lambda ctx, g: g * 3 * (ctx.saved_tensors[0] ** 2).item(),
    ],
)
def test_no_way_out_to_numpy_gives_a_second_derivative_of_zero(slope):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.x = x.numpy()
        return ctx.x**3

    cube = op(forward, slope)
    assert mg.grad(cube)(2.0) == 12
    with pytest.raises(RuntimeError, match="left"):
        mg.grad(mg.grad(cube))(2.0)


def test_a_saved_array_that_is_also_the_output_keeps_its_graph():
    def forward(ctx, x):
        ctx.save_for_backward(y := np.exp(x.numpy()))
        return y

    exp = op(forward, lambda ctx, g: g * ctx.saved_tensors[0])
    assert mg.grad(mg.grad(exp))(1.0) == pytest.approx(np.e)


def test_tensors_hidden_in_a_list_are_refused():
    with pytest.raises(TypeError, match="inside a list"):
        op(lambda ctx, xs: xs[0], None)([leaf(1)])


def test_gradcheck_passes_over_constant_outputs_but_not_over_none():
    assert gradcheck(lambda x: (x * x, x.detach() * 3), leaf([1, 2]))
    with pytest.raises(ValueError, match="return"):
        gradcheck(lambda x: None, leaf([1, 2]))


def keeping(compute):
    """x⁴, from x and a kept x². `compute` gives a function with which backward gets at that."""

    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.kept = compute(x)
        return x**4

    return lambda fetch: op(forward, lambda ctx, g: 4 * g * ctx.saved_tensors[0] * fetch(ctx.kept))


def written(x):
    y = mg.zeros_like(x)
    y += x * x
    return y


def by_backward(x):
    with mg.enable_grad():
        x = x.detach().clone().requires_grad_()
        return mg.autograd.grad(x**3 / 3, x)[0]


def second_derivative(f):
    def run(x):
        x = x.detach().clone().requires_grad_()
        return mg.autograd.grad(mg.autograd.grad(f(x), x, create_graph=True)[0], x)[0]

    return run


def watched(f):
    def run(x):
        with mg.autograd.detect_anomaly():
            return f(x)

    return run


WAYS = [lambda f: f, mg.compile, watched]


@pytest.mark.parametrize("way", WAYS)
def test_a_saved_intermediate_gives_no_wrong_second_derivative(way):
    def forward(ctx, x):
        ctx.save_for_backward(x, x * x)
        return x**4

    fourth = op(forward, lambda ctx, g: 4 * g * ctx.saved_tensors[0] * ctx.saved_tensors[1])
    assert mg.grad(fourth)(2.0) == mg.jvp(fourth, 2.0, 1.0)[1] == 32
    with pytest.raises(RuntimeError, match="forward computed off the graph"):
        way(second_derivative(fourth))(mg.tensor(2.0))


@pytest.mark.parametrize(
    ("compute", "fetch"),
    [
        (lambda x: x.detach() ** 2, lambda kept: kept),
        (written, lambda kept: kept),
        (by_backward, lambda kept: kept),
        (lambda x: x.clone(), mg.square),
        (lambda x: [x], lambda kept: kept[0] ** 2),
        (lambda x: {"square": x * x}, lambda kept: kept["square"]),
        (lambda x: SimpleNamespace(square=x * x), lambda kept: kept.square),
        (lambda x: x.item() ** 2, lambda kept: kept),
        (lambda x: x.numpy() ** 2, mg.tensor),
        (lambda x: mg.tensor(x.numpy() ** 2), lambda kept: kept),
        (lambda x: mg.ones_like(x) * x.item() ** 2, lambda kept: kept),
    ],
)
def test_however_the_intermediate_is_made_and_kept(compute, fetch):
    fourth = keeping(compute)(fetch)
    assert mg.grad(fourth)(2.0) == 32
    with pytest.raises(RuntimeError, match="off the graph"):
        mg.hessian(fourth)(2.0)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("compute", "fetch"),
    [
        (lambda x: x > 0, lambda kept: kept),
        (lambda x: (x > 0).double() * 0.5, lambda kept: 2 * kept),
        (lambda x: x.sign(), lambda kept: kept),
        (lambda x: x.relu(), lambda kept: kept > 0),
        (lambda x: (mg.rand_like(x) < 2).to(x.dtype), lambda kept: kept),
        (lambda x: [mg.ones_like(x)], lambda kept: kept[0]),
        (lambda x: 1.0, lambda kept: kept),
    ],
)
def test_masks_and_constants_may_be_saved(compute, fetch, way):
    def forward(ctx, x):
        ctx.x, ctx.kept = x, compute(x)
        return x**4

    fourth = op(forward, lambda ctx, g: 4 * g * ctx.x**3 * fetch(ctx.kept))
    f = way(second_derivative(fourth))
    assert [f(mg.tensor(x)).item() for x in (2.0, 3.0)] == [48, 108]


def test_a_forward_in_numpy_may_keep_its_arguments_and_boolean_masks():
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, x.numpy() > 0)
        ctx.scale = scale
        return scale * np.maximum(x.numpy(), 0) ** 2

    def backward(ctx, g):
        x, positive = ctx.saved_tensors
        return g * 2 * ctx.scale * x * positive, None

    f = op(forward, backward)
    assert_close(mg.hessian(lambda x: f(x, 1.5).sum())(np.array([2.0, -1])), [[3, 0], [0, 0]])
