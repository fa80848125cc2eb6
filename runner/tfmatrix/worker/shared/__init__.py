"""What the controller and the worker both use. It is the only part of the worker that the controller imports."""
