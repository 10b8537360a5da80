"""What reading two files finds, beyond the fact that their digests differ."""

from mlperf_harness.formats.base import Hex256, Model, optional


class Place(Model):
    """One place in which two files differ."""

    where: str
    """Such as a tensor, a key, a cell or a line."""
    how: str
    share: float | None = optional(None)
    """The share of its values, pixels, lines or bytes that differ."""
    largest: float | None = optional(None)
    """The largest difference between two of its numbers."""


class Figures(Model):
    """Two figures as `data:` addresses, which are safe to show in an `img` element."""

    original: str
    rerun: str
    difference: str = ""
    """The pixels that differ. Without it, a page lays one figure over the other."""
    part: str = ""
    """Which page is shown, if the files have several."""


class Reading(Model):
    """Two files, read side by side."""

    digests: tuple[Hex256, Hex256] | None = None
    """The digest of all but the known metadata of each. None unless both were read to the end."""
    metadata: tuple[str, ...] = ()
    """The kinds of known metadata in which they differ."""
    places: tuple[Place, ...] = ()
    more_places: int = 0
    figures: Figures | None = None
    problem: str = ""
    """What kept them from being read to the end."""
