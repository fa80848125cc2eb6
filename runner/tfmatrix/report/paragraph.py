"""A piece of a report's prose, which each format lays out in its own way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paragraph:
    heading: str
    text: str
    fails: bool = False
