"""The worker's main loop, its processes and their limits. Nothing here imports TensorFlow at load time."""
