"""Choose each side's packages: those that the code imports, at the user's own versions wherever they can be."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmatrix import digests, disk
from tfmatrix.checking.pins import TENSORFLOWS, Pins, exact_version
from tfmatrix.checking.sides import Side
from tfmatrix.environments import locks, requirements, resolving
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.uv import UvFailed
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.plan import support
from tfmatrix.plan.axes import DEFAULT, KERAS, LEGACY, PACKAGES, PLATFORM, PYTHON, TENSORFLOW
from tfmatrix.plan.cells import FROM_REQUIREMENTS, Environment

_NUMPY = "numpy"
_KERAS = "keras"
# Every environment has these modules.
_COME_WITH_TENSORFLOW = ("tensorflow", _KERAS, _NUMPY)
# Each release of such a package is made for one release of TensorFlow, though its metadata often does not say so.
_TIED_TO_TENSORFLOW = ("tensorflow-", "tensorboard", "tf-", "tfx", "keras-")
# Every virtual environment has its own versions of these, and no result depends on them.
_BUILD_TOOLS = ("setuptools", "wheel")
_DIGEST_LENGTH_IN_NAME = 6


@dataclass(frozen=True)
class Needs:
    """What the code needs, apart from TensorFlow."""

    modules: frozenset[str]
    given: Sequence[str]  # the requirements from --with
    suppliers: Sequence[Pins]  # the first that has a module gives its distribution and its version

    def can_supply(self, module: str) -> bool:
        return any(supplier.distributions_of(module) for supplier in self.suppliers)

    def specified(self) -> list[str]:
        """List the given requirements that say more than a name. They hold on every side as they are written."""
        return [text for text in self.given if not _is_bare_name(text)]

    def names(self) -> set[str]:
        return {*self.distributions(), *_names(self.given)}

    def for_any_release(self) -> list[str]:
        """List the requirements, less the upper bounds that may tie them to one release of TensorFlow."""
        loose = [f"{name}{_loosened(specifier)}" for name, specifier in self.distributions().items()]
        return sorted([*self.specified(), *loose])

    def distributions(self, first: Pins | None = None) -> dict[str, SpecifierSet]:
        """Give the other distributions that are needed, each with what its supplier asks of it."""
        suppliers = [first, *self.suppliers] if first else self.suppliers

        found: dict[str, SpecifierSet] = {}
        for module in sorted(self.modules):
            if module.partition(".")[0] in _COME_WITH_TENSORFLOW:
                continue
            supplier = next((pins for pins in suppliers if pins.distributions_of(module)), None)
            if supplier:
                found.update({name: supplier.specifiers[name] for name in supplier.distributions_of(module)})

        for name in map(canonicalize_name, filter(_is_bare_name, self.given)):
            known = [pins.specifiers[name] for pins in suppliers if name in pins.specifiers]
            found[name] = known[0] if known else SpecifierSet()

        left_out = {*TENSORFLOWS, *_names(self.specified())}
        return {name: specifier for name, specifier in found.items() if name not in left_out}


def _is_bare_name(text: str) -> bool:
    return text == Requirement(text).name


def _names(texts: Collection[str]) -> set[str]:
    return {canonicalize_name(Requirement(text).name) for text in texts}


def environment_keys(side: Side, needs: Needs, platform: str, context: BuildContext, folder: Path) -> dict[str, Any]:
    """Return the keys of a [[cell]] for a side's environment. A file of pins that it needs goes in `folder`."""
    needs = dataclasses.replace(needs, given=[*needs.given, *side.values.get(PACKAGES.name, [])])
    bare = Environment(
        tensorflow=side.version,
        version=side.version,
        keras=side.values.get(KERAS.name, DEFAULT),
        python=side.python,
        platform=side.values.get(PLATFORM.name, platform),
    )
    if reason := support.why_no_environment(bare):
        raise Problem(f"{reason}; name another environment with --old or --new")

    if side.pins is None:
        return _keys(_release_with_packages(bare, needs, context))
    if shipped := _shipped_that_fits(bare, side.pins, needs):
        return _keys(shipped)
    return _keys(_rebuilt(bare, side.pins, needs, context, folder))


def _keys(environment: Environment) -> dict[str, Any]:
    if environment.path:
        table = {FROM_REQUIREMENTS: str(environment.path)}
    else:
        table = {"version": environment.version}
    return {
        TENSORFLOW.name: table,
        KERAS.name: environment.keras,
        PYTHON.name: environment.python,
        PACKAGES.name: list(environment.packages),
    }


# ---- A side that has pins of its own


def _shipped_that_fits(bare: Environment, pins: Pins, needs: Needs) -> Environment | None:
    """Find an environment whose lock ships with tfmatrix and has just these versions. It may be built already."""
    wanted = needs.distributions(pins)
    if needs.specified():
        return None

    candidates = [bare]
    if bare.keras == DEFAULT and (keras := pins.version_of(_KERAS)):
        candidates.append(dataclasses.replace(bare, keras=keras))

    asked = {name: specifier for name, specifier in pins.specifiers.items() if name not in _BUILD_TOOLS} | wanted
    if bare.keras != DEFAULT:
        asked.pop(_KERAS, None)

    for environment in candidates:
        lock = locks.shipped_lock(environment)
        if lock is None:
            continue
        locked = lock.packages
        agrees = all(
            asked[name].contains(version, prereleases=True) for name, version in locked.items() if name in asked
        )
        if agrees and wanted.keys() <= locked.keys():
            return environment
    return None


def _rebuilt(bare: Environment, pins: Pins, needs: Needs, context: BuildContext, folder: Path) -> Environment:
    """Pin TensorFlow, what the code imports and all that they depend on, and nothing else of the user's."""
    wanted = needs.distributions(pins)
    free = {*TENSORFLOWS, *_names(needs.specified())}
    if bare.keras not in (DEFAULT, LEGACY):
        free.add(_KERAS)

    exact = []
    ranges = []
    for name, specifier in sorted((pins.specifiers | wanted).items()):
        if name in free:
            continue
        if exact_version(specifier):
            exact.append(f"{name}=={exact_version(specifier)}")
        elif specifier:
            ranges.append(f"{name}{specifier}")

    asked = dataclasses.replace(bare, packages=(*sorted(wanted), *needs.specified()))
    digest = digests.of_data(str(asked), exact, ranges)[:_DIGEST_LENGTH_IN_NAME]
    path = folder / f"pins-{bare.version}-{digest}.txt"
    if not path.exists():
        with context.progress.doing(f"reading the versions of {pins.origin}"):
            try:
                disk.write(path, resolving.held_to(asked, exact, ranges, context))
            except UvFailed as failure:
                raise Problem(
                    f"the environment of {pins.origin} cannot be built again from an index: {failure.shortened()} "
                    f"To take TensorFlow's usual packages instead, name the version {bare.version}"
                ) from None

    keras = LEGACY if bare.keras == LEGACY else DEFAULT  # any other is among the pins
    return dataclasses.replace(bare, keras=keras, path=path)


# ---- A side that is a release


def _release_with_packages(bare: Environment, needs: Needs, context: BuildContext) -> Environment:
    """Keep each of the user's versions that can go with this release, and let the others move up."""
    wanted = needs.distributions()
    if wanted:
        own = _locked(bare, context) or {}
        wanted = {name: specifier for name, specifier in wanted.items() if name not in own}

    def with_packages(kept: Collection[str]) -> Environment:
        lines = list(needs.specified())
        for name, specifier in wanted.items():
            lines.append(f"{name}{specifier if name in kept else _loosened(specifier)}")
        if kept:
            lines += numpy
        return dataclasses.replace(bare, packages=tuple(sorted(lines)))

    numpy = _numpy_of(needs)
    keepable = [name for name in wanted if wanted[name] and _may_keep(name, bare, needs)]
    if not keepable or _locked(with_packages(keepable), context):
        return with_packages(keepable)

    kept: list[str] = []
    for name in keepable:
        if len(keepable) > 1 and _locked(with_packages([*kept, name]), context):
            kept.append(name)
    return with_packages(kept)


def _may_keep(name: str, bare: Environment, needs: Needs) -> bool:
    supplier = next(pins for pins in needs.suppliers if name in pins.specifiers)
    if supplier.python not in (None, bare.python):  # an old release has no wheel for a later Python
        return False
    is_same_tensorflow = exact_version(supplier.tensorflow or SpecifierSet()) == bare.version
    return is_same_tensorflow or not name.startswith(_TIED_TO_TENSORFLOW)


def _numpy_of(needs: Needs) -> list[str]:
    """Hold numpy to the major version that the kept packages ran with.

    Many that were compiled for numpy 1 cannot be imported with numpy 2, and their metadata does not say so.
    """
    if _NUMPY in _names(needs.specified()):
        return []
    for pins in needs.suppliers:
        numpy = pins.version_of(_NUMPY)
        if numpy:
            return [f"{_NUMPY}<2"] if numpy.startswith("1.") else []
        tensorflow = exact_version(pins.tensorflow or SpecifierSet())
        if tensorflow and not requirements.takes_numpy_2(tensorflow):
            return [f"{_NUMPY}<2"]
    return []


def _loosened(specifier: SpecifierSet) -> str:
    """Allow any later version. Without a lower bound, the resolver would go back to one that asks for nothing."""
    for part in specifier:
        if part.operator in ("==", "===", "~=", ">=", ">"):
            return f">={part.version.removesuffix('.*')}"
    return ""


def _locked(environment: Environment, context: BuildContext) -> dict[str, str] | None:
    """Give an environment's versions, or None if it cannot be locked. The run then uses the same lock, or says why."""
    try:
        return locks.obtain(environment, context).packages
    except (NotRun, Unsupported):
        return None
