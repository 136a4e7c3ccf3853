"""Importing the libraries that only some features need."""

import importlib
from typing import Any


def require(module: str, extra: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {module.split('.')[0]}, from minigrad's '{extra}' extra."
            f' In your clone of minigrad, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
