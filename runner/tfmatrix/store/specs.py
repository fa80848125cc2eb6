"""What a worker is told of a mode, and of a stored case or fixture."""

import dataclasses

from tfmatrix.plan import kinds, modes
from tfmatrix.store.documents import CaseRecord, Fixture, StoredArray
from tfmatrix.worker.shared.messages import ArraySpec, CaseFacts, CaseSpec, FixtureSpec, ModeSpec


def of_mode(mode: modes.Mode, passes_off: tuple[str, ...] = ()) -> ModeSpec:
    return ModeSpec(mode.runner, mode.disables_grappler, list(passes_off))


def of_counterpart(case: CaseRecord) -> ModeSpec:
    """The mode in which TensorFlow runs the forward pass that a converted model is held against."""
    mode = modes.counterpart_among(case.modes) or modes.EAGER
    return dataclasses.replace(of_mode(mode), only_infers=True)


def of_converted_mode(mode: modes.Mode, case: CaseRecord) -> ModeSpec:
    return dataclasses.replace(of_mode(mode), only_infers=True, counterpart=of_counterpart(case))


def of_case(case: CaseRecord, facts: CaseFacts | None) -> CaseSpec:
    return CaseSpec(kinds.KINDS[case.kind].loader, case.entry, case.files, case.import_path, case.options, facts)


def _of_arrays(arrays: dict[str, StoredArray]) -> dict[str, ArraySpec]:
    return {name: ArraySpec(array.dtype, array.shape, array.blob) for name, array in arrays.items()}


def of_fixture(fixture: Fixture) -> FixtureSpec:
    return FixtureSpec(
        scheme=fixture.scheme,
        inputs=_of_arrays(fixture.inputs),
        variables=_of_arrays(fixture.variables),
        nudge=fixture.nudge,
        movable=fixture.movable,
        still=fixture.still,
        keras=fixture.keras,
        changed=fixture.changed,
        sixteen_bit=fixture.sixteen_bit,
        pushed=fixture.pushed,
        traits=fixture.traits,
        longest_sum=fixture.longest_sum,
        cross_entropy=fixture.cross_entropy,
        bfloat16_products=fixture.bfloat16_products,
    )
