"""Tensor, the graph that it records, and the backward pass.

Read tensor.py, graph.py and backward.py, in that order; docs/engine.md walks through them.
"""
