"""Store an explanation with the results that it explains."""

from pathlib import Path

from tfmatrix import disk
from tfmatrix.report import markdown
from tfmatrix.report.model import Report
from tfmatrix.store.documents import Arm, Explanation
from tfmatrix.store.publish import MARKER, TABLE
from tfmatrix.store.results import MANIFEST, Results, open_results


def _row(found: Explanation) -> tuple[str, ...]:
    return found.case, found.cell, found.mode, found.against


def keep(explanation: Explanation, folder: Path, arms: list[Arm]) -> str:
    """Returns why it was not stored, if it was not. `arms` are the case's, as they were when it was explained."""
    if not folder.is_dir():
        return f"{folder} is a zip; unpack it to keep them"
    try:
        # Read again under the lock: another `explain`, or a run, may have written since.
        with disk.locked(folder / MARKER), open_results(folder) as results:
            if [arm for arm in results.manifest.arms if arm.case == explanation.case] != arms:
                return f"another run has replaced {folder}"
            others = [old for old in results.manifest.explanations if _row(old) != _row(explanation)]
            manifest = results.manifest.model_copy(update={"explanations": [*others, explanation]})
            table = markdown.render(Report(Results(manifest, results.store)))
            disk.write(folder / MANIFEST, manifest.encode())
            disk.write(folder / TABLE, table)
    except OSError as error:
        return f"{folder} cannot be written: {error.strerror}"
    return ""
