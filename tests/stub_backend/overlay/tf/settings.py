"""numpy has none of TensorFlow's settings."""


def apply_axes(settings):
    pass


def execute_eagerly():
    pass


def run_functions_eagerly():
    pass
