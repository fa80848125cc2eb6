"""Run workers in Docker, from one image for each lock, on a local or remote engine."""
