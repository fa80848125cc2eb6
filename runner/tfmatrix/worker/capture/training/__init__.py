"""A script that trains. `search` finds its first training step, and `case` stops there and makes a case of it."""
