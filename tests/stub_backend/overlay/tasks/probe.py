"""Report the cell's version, and no setting."""

import os

from ..shared.messages import Observation

if "STUB_IMPORT_LOG" in os.environ:  # a worker imports this module when it would import TensorFlow
    with open(os.environ["STUB_IMPORT_LOG"], "a") as log:
        log.write("imported\n")
if "STUB_IMPORT_ERROR" in os.environ:
    raise ImportError(os.environ["STUB_IMPORT_ERROR"])


def run(job, task):
    return Observation({"tensorflow": os.environ["STUB_TENSORFLOW"]})
