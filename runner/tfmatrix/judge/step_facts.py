"""What freezing a fixture found out about its step, as far as that can explain a difference."""

from dataclasses import dataclass, field

from tfmatrix.store.documents import Fixture
from tfmatrix.worker.shared.scheme import SCHEMES
from tfmatrix.worker.shared.traits import Trait


@dataclass(frozen=True)
class StepFacts:
    traits: frozenset[Trait] | None = None  # None if nobody looked: for a script, and under scheme 1
    longest_sum: int = 0
    still_inputs: list[str] = field(default_factory=list)

    def has(self, trait: Trait) -> bool:
        return self.traits is not None and trait in self.traits

    def lacks(self, trait: Trait) -> bool:
        return self.traits is not None and trait not in self.traits


def step_facts(fixture: Fixture | None) -> StepFacts:
    if fixture is None or not SCHEMES[fixture.scheme].records_parts:
        return StepFacts()

    traits = frozenset(trait for trait in Trait if trait.value in fixture.traits)
    return StepFacts(traits, fixture.longest_sum, fixture.still)
