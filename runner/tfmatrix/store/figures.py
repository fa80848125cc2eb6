"""Keep element-wise figures beside the evidence, so that they are computed once and outlive the full tensors."""

import contextlib
from collections.abc import Mapping

from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Figures


def keep_figures(store: ContentStore, figures_by_key: Mapping[str, Figures]) -> None:
    for key, figures in figures_by_key.items():
        stored = store.look_up(Figures, key)
        if stored:
            _, stored_figures = stored
            if stored_figures == figures:
                continue

        with contextlib.suppress(OSError):  # no verdict depends on them, so a full disk need not stop the run
            store.file_under(key, store.put(figures))
