"""Writes reproduce.py. Its fixed text is in `parts`, and `writing.py` has the steps that make a script of it."""
