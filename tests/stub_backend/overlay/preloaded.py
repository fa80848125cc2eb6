"""The real one imports TensorFlow."""
