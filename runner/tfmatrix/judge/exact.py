"""The clauses for what is compared exactly. Each returns how two runs differ, or None if they do not."""

from tfmatrix.store.documents import Summary, size_of


def other_shape(a: Summary, b: Summary, any_dtype: bool) -> str | None:
    if a.shape != b.shape:
        return _both_forms(a, b)
    return None


def other_dtype(a: Summary, b: Summary, any_dtype: bool) -> str | None:
    """Find another dtype. None and an absent tensor each count as a dtype of their own."""
    if a.dtype == b.dtype:
        return None
    if any_dtype and _hold_as_many_numbers(a, b):
        return None
    return _both_forms(a, b)


def other_nonfinite_places(a: Summary, b: Summary, any_dtype: bool) -> str | None:
    if a.places != b.places:
        return f"has NaN or infinity in other places ({a.nonfinite} against {b.nonfinite})"
    return None


def other_strings(a: Summary, b: Summary, any_dtype: bool) -> str | None:
    if a.dtype == "string" and a.digest != b.digest:
        return f"holds other strings ({a.preview} against {b.preview})"
    return None


def _hold_as_many_numbers(a: Summary, b: Summary) -> bool:
    if a.sketch is None or b.sketch is None:
        return False
    return size_of(a) == size_of(b)


def _both_forms(a: Summary, b: Summary) -> str:
    return f"is {_form(a)} against {_form(b)}"


def _form(run: Summary) -> str:
    if run.dtype == "none":
        return "None"
    if run.dtype == "missing":
        return "absent"
    return f"{run.dtype}{list(run.shape)}"
