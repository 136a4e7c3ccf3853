"""minigrad has no GPU support. This lets code that was written for PyTorch find that out."""

__all__ = ["is_available"]


def is_available() -> bool:
    """Always false."""
    return False
