"""The algebra behind `mg.derive`. Only this package imports SymPy, and only when it is used."""
