"""Fixtures, evidence and results on disk. All of it is JSON or raw bytes: nothing is unpickled or run."""
