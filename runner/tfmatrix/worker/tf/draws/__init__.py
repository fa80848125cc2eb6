"""Give random layers the same numbers in every mode and version. The numbers are part of the scheme.

A bug report's same_draws.py holds the text of this folder and of `layer_names.py`. So these files define no class,
import what they use of each other by name, and speak to a reader who does not know tfmatrix.
"""
