"""The Python values around a traced function. Its result is right only while they stay the same.

running.py sees each line of the user's code just before it runs, bytecode.py says which names that
line uses, reach.py follows those names, and watches.py remembers what it found there.
"""
