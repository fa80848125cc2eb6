"""Cut a step's graph down to the few ops and values that show its fault. `experiment.py` has the steps."""
