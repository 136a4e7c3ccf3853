"""Datasets, and batches of them."""

from typing import TYPE_CHECKING

from minigrad.lazy import on_first_use
from minigrad.utils.data.dataloader import DataLoader, default_collate
from minigrad.utils.data.dataset import ConcatDataset, Dataset, Subset, TensorDataset, random_split
from minigrad.utils.data.sampler import (
    BatchSampler, RandomSampler, Sampler, SequentialSampler, SubsetRandomSampler,
    WeightedRandomSampler,
)  # fmt: skip

if not TYPE_CHECKING:  # for what it says of a name that we lack
    __getattr__, __dir__ = on_first_use(globals(), {})

__all__ = [
    "Dataset", "TensorDataset", "Subset", "ConcatDataset", "random_split",
    "DataLoader", "default_collate", "Sampler", "SequentialSampler",
    "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "BatchSampler",
]  # fmt: skip
