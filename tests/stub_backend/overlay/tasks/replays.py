"""A numpy case uses nothing of Keras."""

from ..trial import Trial

WatchedTrial = Trial


def with_replays(trial, recording, record, run_count):
    return recording
