"""Plan further arms that name a cause: `explain` and `bisect`."""
