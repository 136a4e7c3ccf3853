"""Tensor's methods, by topic. Each is an op, or a short composition of ops."""

from minigrad.surface.methods.comparisons import Comparisons
from minigrad.surface.methods.conversions import Conversions
from minigrad.surface.methods.draws import Draws
from minigrad.surface.methods.elementwise import ElementwiseMaths
from minigrad.surface.methods.gradients import Gradients
from minigrad.surface.methods.indexing import Indexing
from minigrad.surface.methods.new_tensors import NewTensors
from minigrad.surface.methods.numpy_names import NumpyNames
from minigrad.surface.methods.numpy_protocol import NumpyProtocol
from minigrad.surface.methods.ordering import Ordering
from minigrad.surface.methods.pickling import Pickling
from minigrad.surface.methods.products import Products
from minigrad.surface.methods.rearranging import Rearranging
from minigrad.surface.methods.reductions import Reductions
from minigrad.surface.methods.scattering import Scattering
from minigrad.surface.methods.shapes import Shapes
from minigrad.surface.methods.special import SpecialMaths
from minigrad.surface.methods.statistics import Statistics
from minigrad.surface.methods.staying_out import StayingOut
from minigrad.surface.methods.updates import Updates


class Methods(
    Comparisons,
    Conversions,
    Draws,
    ElementwiseMaths,
    Gradients,
    Indexing,
    NewTensors,
    NumpyNames,
    NumpyProtocol,
    Ordering,
    Pickling,
    Products,
    Rearranging,
    Reductions,
    Scattering,
    Shapes,
    SpecialMaths,
    Statistics,
    StayingOut,
    Updates,
):
    __slots__ = ()
