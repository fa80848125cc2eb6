"""Convert a case's forward pass, and run it where it will be shipped."""
