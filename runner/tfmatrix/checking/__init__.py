"""`tfmatrix check`: work out a matrix from one file and the user's environment, and give one answer about it."""
