"""Finding where entries are. These are ops so that a compiled function can use them."""

import numpy as np

from minigrad.ops.op import Array, Op


def _search(ordered: Array, x: Array, right: bool = False) -> Array:
    places = np.empty(x.shape, np.int64)
    for row in np.ndindex(ordered.shape[:-1]):
        places[row] = ordered[row].searchsorted(x[row], "right" if right else "left")
    return places


searchsorted = Op("searchsorted", "searchsorted(ordered, x)", _search, ordered=None, x=None)
isin = Op("isin", "isin(x, among)", np.isin, x=None, among=None)
