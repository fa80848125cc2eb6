"""tfmatrix schema"""

import argparse
import json

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it beside the matrix, and start that with the line: #:schema ./matrix.schema.json"


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.schema import Config

    schema = {"$schema": _DIALECT, **Config.model_json_schema()}
    print(json.dumps(schema, indent=1))
    return 0
