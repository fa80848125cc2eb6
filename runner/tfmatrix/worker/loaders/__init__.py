"""One module for each way to load a case. A kind of case names its loader in `plan/kinds.py`."""
