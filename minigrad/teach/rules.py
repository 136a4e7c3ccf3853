"""An op's textbook derivative, written about particular values."""

import ast

from minigrad.notation.formulas import instantiate
from minigrad.ops.indexing import along, cat, index
from minigrad.ops.op import Elementwise, Variadic
from minigrad.ops.products import einsum
from minigrad.teach.values import Value


def slope(value: Value, i: int, depth: int = 0) -> ast.expr | None:
    """∂value/∂input, if the step only multiplies the gradient by it."""
    assert value.op
    if isinstance(value.op, Variadic):
        return None
    formula = value.op.rules[i].formula
    if not isinstance(value.op, Elementwise):
        if value.array.ndim or not formula.startswith("g * "):
            return None
        formula = formula.removeprefix("g * ")
    return value.filled(formula, depth, out=value.term(depth + 1 if depth else 0))


def pulled_back(value: Value, i: int, g: ast.expr, depth: int = 0) -> ast.expr:
    """The input's share of the gradient g, for a step that has no `slope`."""
    assert value.op
    params = value.params
    if value.op is cat:
        key = along(params["axis"], slice(*params["edges"][i : i + 2]))
        return instantiate(index.formula, index, [g], {"key": key})
    if value.op is einsum:
        inputs, terms = [x.term(depth) for x in value.inputs], list(params["terms"])
        inputs[i], terms[i], result = g, params["result"], terms[i]
        return instantiate(einsum.formula, einsum, inputs, {"terms": (*terms,), "result": result})
    rule = value.op.rules[0 if isinstance(value.op, Variadic) else i]
    return value.filled(rule.formula, depth, g=g, out=value.term(depth + 1 if depth else 0))


def times(a: ast.expr, b: ast.expr) -> ast.expr:
    """a·b, tidied as one would by hand: no factor of 1, signs in front, and one fraction."""
    if isinstance(a, ast.UnaryOp):
        return negated(times(a.operand, b))
    if isinstance(b, ast.UnaryOp):
        return negated(times(a, b.operand))
    if _is_one(a) or _is_one(b):
        return b if _is_one(a) else a
    if isinstance(a, ast.BinOp) and isinstance(a.op, ast.Div):
        return _over(times(a.left, b), a.right)
    if isinstance(b, ast.BinOp) and isinstance(b.op, ast.Div):
        return _over(times(a, b.left), b.right)
    if isinstance(a, ast.Call) and getattr(a.func, "id", "") == "ones_like":
        return (
            a if _is_one(b) else ast.BinOp(b, ast.Mult(), a) if isinstance(b, ast.Constant) else b
        )
    return ast.BinOp(a, ast.Mult(), b)


def plus(a: ast.expr, b: ast.expr) -> ast.expr:
    if isinstance(b, ast.UnaryOp):
        return ast.BinOp(a, ast.Sub(), b.operand)
    return ast.BinOp(a, ast.Add(), b)


def negated(a: ast.expr) -> ast.expr:
    return a.operand if isinstance(a, ast.UnaryOp) else ast.UnaryOp(ast.USub(), a)


def _over(above: ast.expr, below: ast.expr) -> ast.expr:
    if isinstance(above, ast.UnaryOp):
        return negated(_over(above.operand, below))
    if isinstance(above, ast.BinOp) and isinstance(above.op, ast.Div):
        return ast.BinOp(above.left, ast.Div(), times(above.right, below))
    return ast.BinOp(above, ast.Div(), below)


def _is_one(a: ast.expr) -> bool:
    return isinstance(a, ast.Constant) and a.value == 1
