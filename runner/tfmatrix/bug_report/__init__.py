"""From stored results to the files of a bug report."""
