"""Feeding data to a model."""

from typing import TYPE_CHECKING

from minigrad.lazy import on_first_use

if TYPE_CHECKING:
    from minigrad.utils import data
else:
    __getattr__, __dir__ = on_first_use(globals(), {"data": "utils.data"})

__all__ = ["data"]
