"""tfmatrix explain"""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix.cli import options
from tfmatrix.progress import ShownProgress

if TYPE_CHECKING:
    from tfmatrix.store.documents import Explanation

_WIDTH = 80


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_results(parser)
    parser.add_argument("--case", required=True, metavar="NAME", help="the row's case")
    parser.add_argument("--mode", metavar="MODE", help="the row's mode; default: the most telling row's")
    options.add_cells(parser, "the row's cell; default: the most telling row's")
    parser.add_argument("--against", metavar="WHAT", help="mode, baseline, reference, same or repeat")
    parser.add_argument(
        "--matrix", type=Path, metavar="PATH", help="default: the one that made the results, or matrix.toml"
    )
    options.add_backend(parser)
    options.add_here(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def _text(explanation: "Explanation") -> str:
    from tfmatrix.report.model import printable
    from tfmatrix.report.table import wrapped

    blocks = [wrapped(explanation.summary, _WIDTH)]
    if code := explanation.findings["workaround"]:  # again, where no wrapping breaks it for pasting
        if len(code) > _WIDTH:
            code = code.replace("({", "({\n    ").replace("False, ", "False,\n    ").replace("})", ",\n})")
        blocks.append(printable(code))
    return "\n\n".join(blocks)


def main(args: argparse.Namespace) -> int:
    from tfmatrix.diagnose import keeping, local, row_choice
    from tfmatrix.diagnose.explain import explain
    from tfmatrix.execution.executor import open_executor
    from tfmatrix.report.model import Report
    from tfmatrix.report.sentences import counted
    from tfmatrix.report.table import wrapped
    from tfmatrix.store.documents import FORMAT
    from tfmatrix.store.results import open_results

    with open_results(args.results) as whole:
        results = row_choice.of_one_case(whole, args.case)
        report = Report(results)
        row = row_choice.choose(results, report.rows, args.mode, args.cell, args.against)
        args.matrix = local.matrix_file(args.matrix, args.results, results.manifest.matrix)
        if not (args.backend or os.environ.get("TFMATRIX_BACKEND")) and row.cell.backend in options.BACKENDS:
            args.backend = row.cell.backend
        matrix = options.matrix(args)
        sides = local.sides_of(row, results, matrix)
        with ShownProgress() as progress, open_executor(matrix, options.execution(args), progress) as executor:
            context = local.context_for(executor, row, sides, results, args.results)
            title = f"{report.title(row)}, in [{report.label(row.cell)}]"
            executor.progress.say(wrapped(f"Explaining {title}, with the case from {args.matrix}.", _WIDTH))
            found = explain(context, sides, row, report, local.notes_on(executor, sides, results))
    refusal = keeping.keep(found, args.results, results.manifest.arms)
    if args.format == "json":
        about = {"case": row.case, "mode": row.mode, "against": row.against, "cell": row.cell.selectable}
        body = {"format": FORMAT, **about, "summary": found.summary, **found.findings, "stored": not refusal}
        print(json.dumps(body, indent=2), flush=True)
    else:
        print(_text(found), flush=True)
    kept = f"were not stored: {refusal}" if refusal else f"are stored in {args.results}"
    others = sum(other.fails and other is not row for other in report.rows)
    more = f" Other failing rows of this case: {others}; pick one with --mode, --cell and --against." if others else ""
    executor.progress.say(wrapped(f"Ran {counted(executor.ran, 'further arm')}. The findings {kept}.{more}", _WIDTH))
    return 0
