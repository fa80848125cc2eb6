"""Which tensors of an arm hold a value that the case computed."""

from tfmatrix.store.documents import Summary, size_of
from tfmatrix.worker.shared import names

_WITHOUT_CONTENT = ("none", "missing")


def is_computed_value(name: str, run: Summary) -> bool:
    """Say whether two arms that agree in this tensor have shown anything about what they compute."""
    if name == names.EXIT_STATUS or names.is_loaded(name) or names.is_text(name):
        return False
    return run.dtype not in _WITHOUT_CONTENT and size_of(run) > 0
