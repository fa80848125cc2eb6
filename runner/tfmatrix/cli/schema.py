"""tfmatrix schema"""

import argparse
import json


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it beside the matrix, and start that with the line: #:schema ./matrix.schema.json"


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.schema import Config

    print(
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}, indent=1)
    )
    return 0
