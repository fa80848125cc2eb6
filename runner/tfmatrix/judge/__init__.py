"""Turn evidence into verdicts, with numpy alone. Nothing here writes to a store.

`rule.py` judges one tensor, `pairs.py` two arms, `rows.py` a whole run, and `changes.py` an old side against a new one.
"""
