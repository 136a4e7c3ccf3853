"""mg.compile: a function traced once, and then run as plain NumPy. Start with compiled.py.

capture/ turns one call into a Program, passes.py tidies it, and numpy_backend/ writes it out.
"""

from minigrad.lazy import on_first_use

__getattr__, __dir__ = on_first_use(globals(), {})  # PyTorch keeps TorchScript under this name
