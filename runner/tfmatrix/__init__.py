"""Run one TensorFlow step across versions, settings and CPUs, and tell round-off from a fault."""
