"""Round-off that no nudge reshuffles. Where a step is known to have some, a difference of that size does not count.

Each function gives the distance that one such cause may leave between two tensors of the norm `scale`.
"""

from tfmatrix.judge.tensors import BFLOAT16_EPS, FLOAT32_EPS

# Adding equal terms one by one rounds the same way each time, and errs by at most this many eps for each term.
SUM_ERROR_PER_TERM = 0.25
# A sum that is further off has lost most of its digits, which a reader wants to know.
MOST_SUM_ERROR = 0.005

# A probability near 1 is off by up to this many eps, and a cross-entropy near 0 and its gradients inherit that.
PROBABILITY_ERROR = 2

# Cutting off shrinks a product by a third of an eps on average, and a square of it by twice that.
TRUNCATION_PER_PRODUCT = 0.5
MOST_TRUNCATION = 0.25


def error_of_sum(terms: int) -> float:
    """Return the most by which a float32 sum of equal terms is off, as a share of it."""
    return SUM_ERROR_PER_TERM * terms * FLOAT32_EPS


def for_long_sum(terms: int, scale: float) -> float:
    """Allow for a sum whose terms no input changes, such as the gradient of a bias under a mean."""
    return min(error_of_sum(terms), MOST_SUM_ERROR) * scale


def for_confidence(cross_entropy: float | None, scale: float) -> float:
    """Allow for a classifier that is so sure that its loss is near float32's spacing at 1."""
    if cross_entropy is None:
        return 0.0
    error = PROBABILITY_ERROR * FLOAT32_EPS
    return error / max(cross_entropy, error) * scale


def for_truncation(products: int, scale: float) -> float:
    """Allow for bfloat16 matrix products that one side rounds and the other cuts short."""
    return min(TRUNCATION_PER_PRODUCT * products * BFLOAT16_EPS, MOST_TRUNCATION) * scale
