"""The `docker` backend: one image for each lock, on a local or remote engine."""
