"""A script that does not train. Each run of it is a run of the whole script, and its outputs are what it prints."""
