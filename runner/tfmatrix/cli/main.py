"""The `tfmatrix` command. A command's module is imported only when it is used, which keeps --help quick."""

import argparse
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tfmatrix.errors import NotRun, Problem, Unsupported, nearest

COMMANDS = {
    "check": "tell whether your script computes the same on the newest TensorFlow",
    "init": "write a matrix.toml, for your last check, a file of yours or the built-in case",
    "plan": "list a matrix's environments and cells; builds nothing",
    "run": "run a matrix and print its table",
    "report": "print stored results",
    "compare": "decide an upgrade: hold two sides of a run, or two runs, against each other",
    "bug-report": "write an issue, a script that reproduces it, and the evidence",
    "explain": "find the cause of one row: the switch, the ops, the layer",
    "bisect": "find the release at which a case's behaviour changed",
    "freeze": "write the cases' fixtures, for shards and later runs",
    "merge": "join the results of several shards",
    "workflow": "print a GitHub Actions workflow for a matrix",
    "lock": "pin each environment's packages",
    "build": "build each environment",
    "base-image": "build the base images from Debian's packages, with no registry",
    "schema": "print the JSON schema of matrix.toml, for editors",
    "doctor": "check what this machine can do",
    "clean": "remove or trim the cache and the images",
}

# The exit codes other than 0.
FAILED = 1
CANNOT = 2
INTERRUPTED = 130

_CLEAN_UP_SECONDS = 15


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        print(f"tfmatrix {metadata.version('tfmatrix')}")
        parser.exit()


def _parser(chosen: str) -> argparse.ArgumentParser:
    """Make a parser that lists every command, and knows the options of the chosen one."""
    parser = argparse.ArgumentParser(
        prog="tfmatrix",
        description="Run one TensorFlow step across versions, settings and CPUs, and tell round-off from a fault.",
        epilog="Exit codes: 0 nothing fails, 1 a verdict fails, 2 the tool could not do its job, 130 interrupted.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")

    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, text in COMMANDS.items():
        command = commands.add_parser(name, help=text, description=text)
        if name == chosen:
            module = importlib.import_module(f"tfmatrix.cli.{name.replace('-', '_')}")
            module.arguments(command)
            command.set_defaults(main=module.main)
    return parser


def _dispatch(words: Sequence[str]) -> int:
    words = words or ["--help"]
    first = words[0]
    if first not in COMMANDS and not first.startswith("-"):
        raise Problem(f"the command {first} is unknown; {nearest(first, COMMANDS)}")

    args = _parser(first).parse_args(words)
    return args.main(args)


def _complain(message: object) -> int:
    print(f"tfmatrix: {message}", file=sys.stderr)
    return CANNOT


def run(words: Sequence[str]) -> int:
    """Run a command, and turn whatever goes wrong into a message and an exit code."""
    try:
        status = _dispatch(words)
        sys.stdout.flush()
        return status
    except (Problem, NotRun, Unsupported) as problem:
        return _complain(problem)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CANNOT
    except OSError as error:
        if error.filename:
            return _complain(f"{error.filename}: {error.strerror}")
        return _complain(error)
    except KeyboardInterrupt:
        _complain("interrupted")
        return INTERRUPTED
    except Exception:  # Python's own status for this is 1, which would read as a verdict
        import traceback

        traceback.print_exc()
        return _complain("this is a bug in tfmatrix; please report it with the lines above")


def _interrupt(*_: object) -> None:
    """Ctrl-C often comes twice, and the second must not cut the clean-up short."""
    _on_stop_signals(lambda *_: None)
    signal.signal(signal.SIGALRM, lambda *_: _on_stop_signals(_interrupt))
    signal.alarm(_CLEAN_UP_SECONDS)
    raise KeyboardInterrupt


def _on_stop_signals(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _set_up_process() -> None:
    _on_stop_signals(_interrupt)
    gc.set_threshold(50_000)  # evidence is many small objects with no cycles
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's pool would spin for nothing; no arm inherits this
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]


def main() -> int:
    _set_up_process()
    status = run(sys.argv[1:])

    if status in (CANNOT, INTERRUPTED) and threading.active_count() > 1:
        sys.stdout.flush()
        os._exit(status)  # a thread may still be waiting for a build that nobody needs any more
    gc.freeze()  # spares the exit a last walk over all the evidence
    return status
