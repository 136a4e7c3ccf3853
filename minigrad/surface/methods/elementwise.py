"""Maths on each entry. Operands broadcast against each other, as in NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minigrad.engine.errors import describe, unsupported
from minigrad.ops import arithmetic, exponential, logic, piecewise, powers, sigmoids
from minigrad.ops.op import NO_PARAMS

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike


class ElementwiseMaths:
    __slots__ = ()

    def __radd__(self: Tensor, other: TensorLike) -> Tensor:
        return self._apply(arithmetic.add, (other, self), NO_PARAMS)

    def __rsub__(self: Tensor, other: TensorLike) -> Tensor:
        return self._apply(arithmetic.sub, (other, self), NO_PARAMS)

    def __rmul__(self: Tensor, other: TensorLike) -> Tensor:
        return self._apply(arithmetic.mul, (other, self), NO_PARAMS)

    def __rtruediv__(self: Tensor, other: TensorLike) -> Tensor:
        return arithmetic.div(other, self)

    def __floordiv__(self: Tensor, other: TensorLike) -> Tensor:
        return piecewise.floor_divide(self, other)

    def __rfloordiv__(self: Tensor, other: TensorLike) -> Tensor:
        return piecewise.floor_divide(other, self)

    def __mod__(self: Tensor, other: TensorLike) -> Tensor:
        return piecewise.remainder(self, other)

    def __rmod__(self: Tensor, other: TensorLike) -> Tensor:
        return piecewise.remainder(other, self)

    def __rpow__(self: Tensor, other: TensorLike) -> Tensor:
        return powers.pow(other, self)

    def __pos__(self: Tensor) -> Tensor:
        return self

    def add(self: Tensor, other: TensorLike, *, alpha: float = 1) -> Tensor:
        """self + alpha·other."""
        return self + self._scaled(other, alpha)

    def sub(self: Tensor, other: TensorLike, *, alpha: float = 1) -> Tensor:
        """self − alpha·other."""
        return self - self._scaled(other, alpha)

    def mul(self: Tensor, other: TensorLike) -> Tensor:
        """self · other."""
        return self * other

    def div(self: Tensor, other: TensorLike, *, rounding_mode: None = None) -> Tensor:
        """self / other. To round down, use `//`."""
        unsupported("div", rounding_mode=rounding_mode)
        return self / other

    def pow(self: Tensor, exponent: TensorLike) -> Tensor:
        """self to the power `exponent`."""
        if type(exponent) is int:
            return powers.power(self, n=exponent)
        if type(exponent) is float:
            return powers.power(self._floats(), n=exponent)
        return powers.pow(self, exponent)

    def neg(self: Tensor) -> Tensor:
        """−x."""
        return arithmetic.neg(self)

    def abs(self: Tensor) -> Tensor:
        """|x|, with slope 0 at 0."""
        return piecewise.abs(self)

    __pow__, __neg__, __abs__ = pow, neg, abs

    def sign(self: Tensor) -> Tensor:
        """−1, 0 or 1, with slope 0."""
        return piecewise.sign(self)

    def floor(self: Tensor) -> Tensor:
        """Rounded down, with slope 0."""
        return piecewise.floor(self)

    def round(self: Tensor) -> Tensor:
        """The nearest whole number, or at a tie the even one, with slope 0."""
        return piecewise.round(self)

    def rsqrt(self: Tensor) -> Tensor:
        """1/√x."""
        return self**-0.5

    def sqrt(self: Tensor) -> Tensor:
        """√x."""
        return powers.sqrt(self)

    def square(self: Tensor) -> Tensor:
        """x²."""
        return powers.square(self)

    def exp(self: Tensor) -> Tensor:
        """eˣ."""
        return exponential.exp(self)

    def expm1(self: Tensor) -> Tensor:
        """eˣ − 1, accurate near 0."""
        return exponential.expm1(self)

    def log(self: Tensor) -> Tensor:
        """The natural logarithm."""
        return exponential.log(self)

    def log1p(self: Tensor) -> Tensor:
        """log(1 + x), accurate near 0."""
        return exponential.log1p(self)

    def log2(self: Tensor) -> Tensor:
        """The logarithm to base 2."""
        return exponential.log2(self)

    def sin(self: Tensor) -> Tensor:
        """The sine, of radians."""
        return exponential.sin(self)

    def cos(self: Tensor) -> Tensor:
        """The cosine, of radians."""
        return exponential.cos(self)

    def tanh(self: Tensor) -> Tensor:
        """(eˣ − e⁻ˣ) / (eˣ + e⁻ˣ), with slope 1 − tanh²x."""
        return sigmoids.tanh(self)

    def sigmoid(self: Tensor) -> Tensor:
        """q = 1 / (1 + e⁻ˣ), with slope q(1 − q)."""
        return sigmoids.sigmoid(self)

    def relu(self: Tensor) -> Tensor:
        """max(x, 0), with slope 0 at 0."""
        return piecewise.relu(self)

    def maximum(self: Tensor, other: TensorLike) -> Tensor:
        """The larger of the two. At a tie, each gets half the gradient."""
        return piecewise.maximum(self, other)

    def minimum(self: Tensor, other: TensorLike) -> Tensor:
        """The smaller of the two. At a tie, each gets half the gradient."""
        return piecewise.minimum(self, other)

    def clamp(self: Tensor, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        """x held within [min, max], with slope 1 at the bounds themselves."""
        if min is None and max is None:
            raise TypeError("clamp needs min, max or both")
        raised = self if min is None else piecewise.clamp_min(self, min)
        return raised if max is None else piecewise.clamp_max(raised, max)

    def logaddexp(self: Tensor, other: TensorLike) -> Tensor:
        """log(eᵃ + eᵇ), without overflow."""
        return sigmoids.logaddexp(self, other)

    def xlogy(self: Tensor, other: TensorLike) -> Tensor:
        """self · log(other), with 0 log 0 = 0."""
        return exponential.xlogy(self, other)

    def where(self: Tensor, condition: TensorLike, other: TensorLike) -> Tensor:
        """self where the condition holds, and `other` elsewhere."""
        return logic.where(self._convert(condition)._as_condition(), self, other)

    def masked_fill(self: Tensor, mask: TensorLike, value: TensorLike) -> Tensor:
        """`value` where the mask is true, and self elsewhere."""
        return logic.where(
            self._convert(mask)._as_condition(), self._convert(value, self.dtype), self
        )

    def _scaled(self: Tensor, other: TensorLike, alpha: TensorLike) -> TensorLike:
        is_one = isinstance(alpha, int | float) and alpha == 1
        return other if is_one else self._as_operand(other) * alpha

    def _as_condition(self: Tensor) -> Tensor:
        if self.dtype.kind != "b":
            raise TypeError(
                f"a mask must be boolean, and {describe(self)} is {self.dtype}."
                " Use a comparison, or bool()"
            )
        return self
