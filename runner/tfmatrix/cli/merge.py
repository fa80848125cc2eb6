"""tfmatrix merge"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts", nargs="+", type=Path, metavar="RESULTS", help="folders or zips; the first names the baseline"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", choices=formats.FORMATS, default="table", help="of what is printed; default: table")


def main(args: argparse.Namespace) -> int:
    from tfmatrix.judge.rows import figures_of, judge
    from tfmatrix.report import markdown
    from tfmatrix.report.model import Report
    from tfmatrix.store import publish
    from tfmatrix.store.content import ContentStore
    from tfmatrix.store.figures import keep_figures
    from tfmatrix.store.merge import merge
    from tfmatrix.store.results import Results, open_results

    publish.check_ours(args.out)
    with contextlib.ExitStack() as stack:
        parts = [stack.enter_context(open_results(path)) for path in args.parts]
        args.out.absolute().parent.mkdir(parents=True, exist_ok=True)
        # Beside --out, so that files are linked and not copied twice.
        store = ContentStore(
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".tfmatrix-", dir=args.out.absolute().parent)))
        )
        results = Results(merge(parts, store), store)
        report = Report(results, judge(results))
        keep_figures(results.store, figures_of(report.rows))
        keys = (row.comparison.figures_key for row in report.rows)
        publish.publish(results.manifest, store, keys, args.out, markdown.render(report))
        sys.stdout.write(formats.render(report, args.format))
    return 0
