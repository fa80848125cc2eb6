"""One module for each way to run a step. A mode names its runner in `plan/modes.py`."""
