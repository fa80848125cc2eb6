"""Join parts of a matrix into the results that one run would have given."""

from collections.abc import Sequence

from tfmatrix.store.content import INDEX, ContentStore
from tfmatrix.store.documents import Arm, CaseRecord, CellRecord, Evidence, Manifest
from tfmatrix.store.publish import files_of
from tfmatrix.store.results import Results

_NO_PART = Evidence(status="not-run", detail="no part holds this cell; run its shard and merge again")


def _ran(part: Results, arms: list[Arm]) -> int:
    return sum(part.store.get(Evidence, arm.evidence).status != "not-run" for arm in arms)


def merge(parts: Sequence[Results], store: ContentStore) -> Manifest:
    """Puts the parts' files on `shelf`.

    A case's arms in one cell stay together, since they are held against each other. Where parts overlap, the one in
    which more ran wins, and then the later one.
    """
    best: dict[tuple[str, str], tuple[int, list[Arm]]] = {}
    cells: dict[str, CellRecord] = {}
    cases: dict[str, CaseRecord] = {}
    for part in parts:
        keys = [path.name for path in (part.store.root / INDEX).glob("*")]
        for path in dict.fromkeys(files_of(part.manifest, part.store, keys)):
            store.take(path)
        groups: dict[tuple[str, str], list[Arm]] = {}
        for arm in part.manifest.arms:
            groups.setdefault((arm.case, arm.cell), []).append(arm)
        cells |= {key: cell for key, cell in part.cells.items() if key not in cells}
        cases |= {name: case for name, case in part.cases.items() if name not in cases}
        for (case, cell), arms in groups.items():
            ran = _ran(part, arms)
            if ran >= best.get((case, cell), (0, []))[0]:
                best[case, cell] = ran, arms
                if part.cells[cell].machine or not cells[cell].machine:
                    cells[cell] = part.cells[cell]
                modes = dict.fromkeys([*cases[case].modes, *part.cases[case].modes])
                cases[case] = part.cases[case].model_copy(update={"modes": list(modes)})
    absent = store.put(_NO_PART)
    for part in parts:
        for case, cell in ((case, cell) for case in part.cases for cell in part.cells):
            planned = [Arm(case=case, cell=cell, mode=mode, evidence=absent) for mode in part.cases[case].modes]
            best.setdefault((case, cell), (0, planned))
    first = parts[0].manifest
    accepts = [accept for part in parts for accept in part.manifest.accept]
    return first.model_copy(
        update={
            "created": max(part.manifest.created for part in parts),
            "matrix": "",
            "cells": list(cells.values()),
            "cases": list(cases.values()),
            "accept": [accept for index, accept in enumerate(accepts) if accept not in accepts[:index]],
            "arms": [arm for _, arms in best.values() for arm in arms],
            "interrupted": False,
            "explanations": [found for part in parts for found in part.manifest.explanations],
        }
    )
