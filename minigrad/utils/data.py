"""Datasets, and batches of them."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from minigrad.engine.errors import describe, unsupported
from minigrad.engine.tensor import Tensor, TensorLike
from minigrad.surface.creation import as_tensor
from minigrad.surface.functions import stack
from minigrad.surface.generator import Generator
from minigrad.surface.random import randperm

__all__ = ["Dataset", "TensorDataset", "Subset", "DataLoader", "default_collate", "random_split"]

Item = TypeVar("Item", covariant=True)


class Dataset(Generic[Item]):
    """Subclass this with `__len__` and `__getitem__`.

    If it also has `__getitems__(indices)`, a DataLoader gets each batch's samples from that.
    """

    def __getitem__(self, index: Any) -> Item:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is row i of each of these tensors, arrays or numeric pandas frames."""

    def __init__(self, *tensors: TensorLike) -> None:
        self.tensors = tuple(map(_numeric, tensors))
        shapes = [x.shape for x in self.tensors]
        if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
            raise ValueError(f"each tensor needs a row per sample, but the shapes are {shapes}")

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The samples of `dataset` at these indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        if np.asarray(indices).dtype == bool:
            raise TypeError("a Subset needs indices, not a mask; use np.flatnonzero(mask)")
        self.dataset, self.indices = _by_position(dataset), indices

    def __getitem__(self, index: Any) -> Any:
        several = isinstance(index, list)
        return self.dataset[[self.indices[i] for i in index] if several else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset]:
    """Subsets that share no sample. `lengths` are counts, or fractions that add up to 1."""
    total, counts = len(dataset), [int(n) for n in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * share) for share in lengths]
        for k in range(total - sum(counts)):
            counts[k % len(counts)] += 1
    if sum(counts) != total or min(lengths) < 0:
        raise ValueError(
            f"the lengths {list(lengths)} add up to neither 1 nor the dataset's {total}"
        )
    order = randperm(total, generator=generator).tolist()
    edges = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in edges]


def default_collate(batch: Sequence[Any]) -> Any:
    """Samples as one batch: tensors, arrays and numbers are stacked, in tuples and dicts too."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, tuple | list):
        if any(len(sample) != len(first) for sample in batch):
            raise ValueError("the samples differ in length; pad them, or pass a collate_fn")
        fields = [default_collate(field) for field in zip(*batch, strict=True)]
        return first._make(fields) if hasattr(first, "_make") else fields
    if isinstance(first, int | float) and not isinstance(first, np.generic):
        return as_tensor(list(batch))
    return stack(list(map(_numeric, batch)))


class DataLoader:
    """Batches of a dataset. With `shuffle`, each pass draws a new order from `generator`.

    Array data is batched by one indexing operation. All loading is done in this process.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
    ) -> None:
        unsupported(
            "DataLoader",
            batch_sampler=batch_sampler,
            num_workers=num_workers or None,
            pin_memory=pin_memory or None,
        )
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        if shuffle and sampler is not None:
            raise ValueError("a sampler sets the order, so it cannot go with shuffle=True")
        if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
            raise TypeError(
                f"a dataset needs __len__ and __getitem__, and {describe(dataset)} lacks one"
            )
        self.dataset, self.batch_size, self.shuffle = _by_position(dataset), batch_size, shuffle
        self.sampler, self.collate_fn = sampler, collate_fn
        self.drop_last, self.generator = drop_last, generator

    def __len__(self) -> int:
        samples: Any = self.dataset if self.sampler is None else self.sampler
        return (math.floor if self.drop_last else math.ceil)(len(samples) / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        if self.shuffle:
            order = randperm(len(self.dataset), generator=self.generator).numpy()
        else:
            order = np.fromiter(
                range(len(self.dataset)) if self.sampler is None else self.sampler, np.int64
            )
        dataset, size = self.dataset, self.batch_size
        while type(dataset).__getitem__ is Subset.__getitem__ and not _fetches_batches(dataset):
            dataset, order = dataset.dataset, np.asarray(dataset.indices, np.int64)[order]
        for start in range(0, len(order) - size + 1 if self.drop_last else len(order), size):
            yield self._batch(dataset, order[start : start + size])

    def _batch(self, dataset: Any, indices: Any) -> Any:
        if _fetches_batches(dataset):
            return (self.collate_fn or default_collate)(dataset.__getitems__(indices.tolist()))
        if self.collate_fn is None:
            if type(dataset).__getitem__ is TensorDataset.__getitem__:
                return list(dataset[as_tensor(indices)])
            if isinstance(dataset, Tensor | np.ndarray):
                return as_tensor(dataset[indices])
        return (self.collate_fn or default_collate)([dataset[i] for i in indices.tolist()])


def _fetches_batches(dataset: Any) -> bool:
    return bool(getattr(dataset, "__getitems__", None))


def _by_position(dataset: Any) -> Any:
    """pandas would take an index for a label."""
    return _numeric(dataset) if hasattr(dataset, "iloc") else dataset


def _numeric(data: Any) -> Tensor:
    if hasattr(data, "iloc"):
        kinds = data.dtypes.items() if data.ndim == 2 else [(data.name, data.dtype)]
        if others := [name for name, dtype in kinds if dtype.kind not in "biuf"]:
            raise TypeError(f"the columns {others} are not numeric; encode them or drop them")
        array = data.to_numpy()
        data = array if array.dtype != object else data.to_numpy(float, na_value=np.nan)
    return as_tensor(data)
