"""Add and read the options that several commands share."""

import argparse
import dataclasses
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix.backends import table
from tfmatrix.errors import Problem, nearest

if TYPE_CHECKING:
    from tfmatrix.execution.executor import ExecutionOptions
    from tfmatrix.plan.matrix import Matrix

DEFAULT_MATRIX = Path("matrix.toml")


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of at least 1")
    return int(text)


def add_matrix_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "matrix", nargs="?", type=Path, default=DEFAULT_MATRIX, metavar="MATRIX", help="default: matrix.toml"
    )


def add_matrix(parser: argparse.ArgumentParser) -> None:
    add_matrix_file(parser)
    parser.add_argument(
        "--default-platform", metavar="PLATFORM", help="for cells that name none; default: this machine's"
    )


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="?",
        type=Path,
        default=Path("results"),
        metavar="RESULTS",
        help="a run's folder or zip; default: results",
    )


def add_cells(parser: argparse.ArgumentParser, text: str = "only the cells that match") -> None:
    parser.add_argument("--cell", nargs="+", action="extend", default=[], metavar="AXIS=VALUE", help=text)


def add_cases(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--case", nargs="+", action="extend", default=[], metavar="NAME", help="only these cases")


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=table.choices(), help="default: TFMATRIX_BACKEND, or auto")
    parser.add_argument(
        "--jobs", type=_count, metavar="N", help="arms at once on a host; default: by its cores and memory"
    )


def add_script_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--env", action="append", default=[], metavar="NAME", help="pass on this shell variable")
    parser.add_argument(
        "--unprotected", action="store_true", help="run a script even where its writes cannot be contained"
    )


def add_refreeze(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--refreeze", action="store_true", help="make new fixtures in the place of the cache's")


def add_here(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--here", action="store_true", help="run the cells of other hosts on this machine, as in CI")


def add_closer(parser: argparse.ArgumentParser, text: str = "take a second look where 1%% could hide") -> None:
    parser.add_argument("--closer", action="store_true", help=text)


def add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="print every comparison and its figures")


def backend(args: argparse.Namespace) -> str:
    """Return the chosen backend's name. argparse has checked the flag, so an unknown one is from the variable."""
    name = getattr(args, "backend", None) or os.environ.get("TFMATRIX_BACKEND") or table.AUTO
    if name not in table.choices():
        raise Problem(f"TFMATRIX_BACKEND={name} is unknown; {nearest(name, table.choices())}")
    return name


def execution(args: argparse.Namespace) -> "ExecutionOptions":
    from tfmatrix.execution.executor import ExecutionOptions

    return ExecutionOptions(
        backend=backend(args),
        jobs=args.jobs,
        fresh=getattr(args, "fresh", False),
        refreeze=getattr(args, "refreeze", False),
        env=tuple(getattr(args, "env", ())),
        unprotected=getattr(args, "unprotected", False),
    )


def default_platform(args: argparse.Namespace) -> str:
    """Return the platform of the cells that name none."""
    from tfmatrix.plan.values import PLATFORMS
    from tfmatrix.worker.shared.machine import this_platform

    platform = getattr(args, "default_platform", None) or this_platform()
    if platform not in PLATFORMS:
        raise Problem(f"the platform {platform} is not supported; {nearest(platform, PLATFORMS)}")

    if sys.platform == "darwin" and backend(args) == table.DOCKER.name:  # a container on a Mac is Linux
        return platform.replace("macos", "linux")
    return platform


def matrix(args: argparse.Namespace) -> "Matrix":
    """Load the matrix. Under `--here` it loses its [hosts.*] tables, so that every cell runs on this machine."""
    from tfmatrix.plan.matrix import load

    planned = load(args.matrix, default_platform(args))
    config = planned.config
    if getattr(args, "here", False):
        config = config.model_copy(update={"hosts": {}})
    if getattr(args, "closer", False):
        config = config.model_copy(update={"closer": True})
    if getattr(args, "cost", False):
        config = config.model_copy(update={"cost": True})
    return dataclasses.replace(planned, config=config)
