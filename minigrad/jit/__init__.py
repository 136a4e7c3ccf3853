"""mg.compile: a function traced once, and then run as plain NumPy. Start with compiled.py."""
