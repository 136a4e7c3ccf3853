"""The primitives, each with its forward beside its derivative. Start with op.py."""
