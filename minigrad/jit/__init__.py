"""mg.compile: a function traced once, and then run as plain NumPy. Start with compiled.py.

capture/ turns one call into a Program, passes.py tidies it, and numpy_backend/ writes it out.
"""
