"""Lock an environment, install its packages, and fetch a Python for it."""
