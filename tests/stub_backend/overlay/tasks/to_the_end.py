"""A script's run to its end is a load of it, since it has no training to cut short."""

from ..loaders import capture
from ..recording.recorder import Recorder
from ..shared.messages import Recording


def run(job, task):
    capture.load(job)
    return Recording(**Recorder(job.keep, job.scheme).finish())
