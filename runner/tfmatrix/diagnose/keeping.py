"""Store an explanation with the results that it explains."""

from pathlib import Path

from tfmatrix import disk
from tfmatrix.report.model import Report
from tfmatrix.report.overview import as_markdown
from tfmatrix.store.documents import Arm, Explanation
from tfmatrix.store.publish import MARKER, TABLE
from tfmatrix.store.results import MANIFEST, Results, open_results


def keep(explanation: Explanation, folder: Path, arms: list[Arm]) -> str:
    """Store it, or else return the reason why not. `arms` are the case's, as they were when it was explained."""
    if not folder.is_dir():
        return f"{folder} is a zip; unpack it to keep them"

    try:
        # The results are read again under the lock, since another `explain`, or a run, may have written meanwhile.
        with disk.locked(folder / MARKER), open_results(folder) as results:
            present_arms = [arm for arm in results.manifest.arms if arm.case == explanation.case]
            if present_arms != arms:
                return f"another run has replaced {folder}"
            _write(explanation, results, folder)
    except OSError as error:
        return f"{folder} cannot be written: {error.strerror}"
    return ""


def _write(explanation: Explanation, results: Results, folder: Path) -> None:
    others = [old for old in results.manifest.explanations if _row_of(old) != _row_of(explanation)]
    manifest = results.manifest.model_copy(update={"explanations": [*others, explanation]})
    table = as_markdown.render(Report(Results(manifest, results.store), path=folder.resolve().name))

    disk.write(folder / MANIFEST, manifest.encode())
    disk.write(folder / TABLE, table)


def _row_of(explanation: Explanation) -> tuple[str, ...]:
    return explanation.case, explanation.cell, explanation.mode, explanation.against
