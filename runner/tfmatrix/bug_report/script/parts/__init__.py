"""The fixed text of reproduce.py, as ordinary Python that runs on 3.7 and on every supported TensorFlow.

tfmatrix reads these files and never imports them. A script is some of them, one after another, with these changes:

- `given.check.limits` becomes that field of `Given`, written as a literal. `paste(given.…)` becomes lines of code.
- `if given.…:` and `if not given.…:` are decided at once, and only the branch that applies stays. A comment above such
  a line goes with it. Conditions cannot be joined by `and` or `or`.
- A field that holds `Code` is left for the script to decide, so its `if` stays. Such a field goes with no `elif`.
- Functions, constants and imports that nothing uses go. So do annotations, and the docstring of each file.

All other comments and docstrings reach the maintainer who reads the script, so they use none of tfmatrix's own words.
"""

from __future__ import annotations

from typing import Any, Callable

from tfmatrix.bug_report.script.case_code import GivenSavedModel
from tfmatrix.bug_report.script.given import Given

given: Given
given_saved_model: GivenSavedModel
paste: Callable[[Any], None]

# The case defines these.
build: Callable[..., Any]
step: Callable[..., Any]
reference: Callable[..., Any]
