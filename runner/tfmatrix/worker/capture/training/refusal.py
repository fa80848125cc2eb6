"""What a person reads when a script trains, but its step cannot be taken out of it."""

from __future__ import annotations

from ...server.failure import CaseError


class CannotCapture(CaseError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"the training step cannot be captured, since {reason}; "
            "write it as a case, a file with build(), inputs() and step() (see docs/cases.md)"
        )
