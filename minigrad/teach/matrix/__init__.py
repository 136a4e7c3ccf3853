"""`mg.derive` on whole arrays: Xᵀ(q − p)/N, for the board and as NumPy. It needs SymPy."""
