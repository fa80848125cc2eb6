"""Run Keras 3 on JAX or PyTorch. TensorFlow is in the process too, but computes nothing of the step."""
