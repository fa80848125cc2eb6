"""Take the decisions of a second look from `--fixtures`, so that several runs or shards pin their arms alike."""

from dataclasses import dataclass
from pathlib import Path

from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Evidence
from tfmatrix.store.publish import FROZEN, Frozen
from tfmatrix.store.results import MANIFEST, open_results, opened_folder


@dataclass(frozen=True)
class SharedDecisions:
    digest: str
    were_needed: bool  # whether a run found the case weak. `freeze` keeps decisions without knowing.


def import_decisions(source: Path, fixtures: dict[str, str], store: ContentStore) -> dict[str, SharedDecisions]:
    """Copy to `store` the decisions that go with the `fixtures` that came from `source`. Both are by case."""
    with opened_folder(source, FROZEN, MANIFEST) as folder:
        if (folder / FROZEN).is_file():
            frozen = Frozen.decode((folder / FROZEN).read_bytes(), str(source / FROZEN))
            offered = {name: SharedDecisions(digest, were_needed=False) for name, digest in frozen.decisions.items()}
        else:
            offered = _decisions_of_results(folder, fixtures)

        theirs = ContentStore(folder)
        taken = {}
        for name, decisions in offered.items():
            if name in fixtures and theirs.has_sound_blob(decisions.digest):  # a bug report leaves them out
                store.put_blob(theirs.blob(decisions.digest), decisions.digest)
                taken[name] = decisions
        return taken


def _decisions_of_results(folder: Path, fixtures: dict[str, str]) -> dict[str, SharedDecisions]:
    """Find each case's decisions. Merged results may have several, and then the baseline's win."""
    found: dict[str, SharedDecisions] = {}
    with open_results(folder) as results:
        baseline = results.manifest.baseline
        for arm in sorted(results.manifest.arms, key=lambda arm: arm.cell != baseline):
            if arm.case in found or not arm.look or arm.fixture != fixtures.get(arm.case):
                continue
            pinning = results.store.get(Evidence, arm.look).pinning
            if pinning:
                found[arm.case] = SharedDecisions(pinning.decisions, were_needed=True)
    return found
