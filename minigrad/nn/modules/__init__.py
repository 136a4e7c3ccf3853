"""Layers as objects that own their parameters. Pickles of models name these files and classes."""
