"""Tensor, the graph that it records, and the backward pass.

Read graph.py, backward.py and tensor.py, in that order; the rest is convenience.
"""
