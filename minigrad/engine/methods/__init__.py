"""Tensor's methods, by topic. Each is an op, or a short composition of ops."""

from minigrad.engine.methods.comparisons import Comparisons
from minigrad.engine.methods.conversions import Conversions
from minigrad.engine.methods.elementwise import ElementwiseMaths
from minigrad.engine.methods.gradients import Gradients
from minigrad.engine.methods.indexing import Indexing
from minigrad.engine.methods.numpy_protocol import NumpyProtocol
from minigrad.engine.methods.ordering import Ordering
from minigrad.engine.methods.pickling import Pickling
from minigrad.engine.methods.products import Products
from minigrad.engine.methods.reductions import Reductions
from minigrad.engine.methods.shapes import Shapes
from minigrad.engine.methods.updates import Updates


class Methods(
    Comparisons,
    Conversions,
    ElementwiseMaths,
    Gradients,
    Indexing,
    NumpyProtocol,
    Ordering,
    Pickling,
    Products,
    Reductions,
    Shapes,
    Updates,
):
    __slots__ = ()
