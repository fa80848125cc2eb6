"""A run as a newcomer reads it: the answer, one table, each problem once, and what was not checked."""
