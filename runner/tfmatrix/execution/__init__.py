"""Freeze fixtures and run arms, reusing what the cache has."""
