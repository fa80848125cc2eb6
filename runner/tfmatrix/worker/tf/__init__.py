"""What the worker knows about TensorFlow and Keras: variables, outputs, seeds and settings."""
