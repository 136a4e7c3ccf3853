"""NumPy's functions on tensors: np.exp(t), np.sum(t) and the rest, with NumPy's own semantics."""

from minigrad.numpy_functions import arrays, basics, ufuncs  # noqa: F401 (each fills in a table)
