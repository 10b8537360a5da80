"""The reviewer's choice of segments."""

import os
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from mlperf_harness.commands.arguments import AnyPath, as_path
from mlperf_harness.formats.coverage import Coverage
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.stages import parse_ranges, unfold
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.console import say
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import write_file
from mlperf_harness.host.variables import is_http_address
from mlperf_harness.results.run import Run
from mlperf_harness.results.states import handed_on
from mlperf_harness.trust.agreement import is_portable
from mlperf_harness.trust.segments import chains, draw, has_segments, numbered, with_followers


@dataclass(frozen=True)
class SegmentChoice:
    """What `--sample`, `--segments` and `--review` ask for."""

    sample: int | None = None
    numbers: Collection[int] = ()
    has_workers: bool = False
    """Whether a cluster reruns the original's own recipe, so that no segment need wait for another."""
    states: str | None = None
    """The folder or address of the states that a package has only as digests."""
    reviewed: Coverage | None = None
    """What others replayed. The choice is then the rest."""

    @property
    def is_asked(self) -> bool:
        return bool(self.sample or self.numbers or self.reviewed)

    def among(self, runs: Sequence[Run]) -> list[Run]:
        """The runs that it is about."""
        chosen = [run for run in runs if not self.is_asked or has_segments(run.recipe)]
        if runs and not chosen:
            raise InputError("No stage there has segments.", "Reproduce it without choosing any.")
        if self.reviewed and chosen and not (chosen := list(filter(self._left, chosen))):
            raise InputError(
                "No segment is left to replay.",
                "`mlperf report --review` says who replayed each, and what is still taken on trust.",
            )
        return chosen

    def _left(self, run: Run) -> set[str]:
        reviewed = self.reviewed.chains if self.reviewed else ()
        own = (chain for chain in reviewed if chain.statement == run.signed.statement)
        return {f"{chain.name}/{number}" for chain in own for number in chain.left}

    def replays_at_once(self, original: Run) -> bool:
        """Whether even a rerun of all segments starts each from the original's state, and not from its own."""
        recipe = original.recipe
        if recipe.part or not has_segments(recipe):
            return False
        if not (self.states or original.withheld.isdisjoint(handed_on(original))):
            return False
        repeats = recipe.device == "cpu" and is_portable(recipe.numerics, original.report.image.platform)
        return self.is_asked or (self.has_workers and repeats)

    def narrowed(
        self, original: Run, names: list[str], start: Collection[str], *, dry_run: bool
    ) -> list[str]:
        """Of these instances, the chosen segments, those of the stages in `start`, and what follows from them."""
        if not self.is_asked:
            return names
        instances = unfold(original.recipe.stages)
        if not (found := chains(instances[name] for name in names)):
            raise InputError("The stages that --claim or --from chose have no segments.")
        if self.sample:
            entropy = _entropy(original, keep=not dry_run)
            picked = {
                segments[number - 1].name
                for segments in found.values()
                for number in draw(len(segments), self.sample, entropy)
            }
        elif self.reviewed:
            if not (picked := self._left(original).intersection(names)):
                raise InputError("No segment is left of the stages that --claim or --from chose.")
        else:
            picked = numbered(found, self.numbers)
        picked |= {name for name in names if instances[name].stage in start and not instances[name].segment}
        return with_followers(instances, names, picked)

    def settle(self, original: Run) -> None:
        """Note that the chosen segments were replayed, so that the next sample is a new one."""
        if self.sample:
            _draw_file(original).unlink(missing_ok=True)


def _draw_file(original: Run) -> Path:
    """In the cache, since the output folder may have come from the author."""
    return cache_dir() / "derived" / f"draw-{original.signed.statement.removeprefix('sha256:')}"


def _entropy(original: Run, *, keep: bool) -> Random:
    """The reviewer's own, which the author cannot foresee. It stays the same until a sample has been replayed.

    Else an author could leave out the state before a bad segment, and the reviewer would draw until one missed it.
    """
    note = _draw_file(original)
    if note.is_file():
        say(f"The last sample of {original.path} did not finish, so its draw stands.")
        return Random(note.read_bytes())
    secret = secrets.token_bytes(32)
    if keep:
        write_file(note, secret)
    return Random(secret)


def segment_choice(
    sample: int | None,
    segments: str | None,
    reviews: Sequence[str],
    states: AnyPath | None,
    *,
    has_workers: bool,
) -> SegmentChoice:
    if sum([sample is not None, segments is not None, bool(reviews)]) > 1:
        raise InputError("--sample, --segments and --review each choose the segments.", "Give only one.")
    place = None if states is None else os.fspath(states)
    if place is not None and not is_http_address(place) and not Path(place := str(as_path(place))).is_dir():
        raise InputError(f"--states {shown_url(place)} is neither a folder nor an HTTP address.")
    if sample is not None and sample < 2:
        raise InputError("A sample holds the first and the last segment, so --sample is at least 2.")
    try:
        return SegmentChoice(sample, () if segments is None else parse_ranges(segments), has_workers, place)
    except ValueError as error:
        raise InputError(f"In --segments, {error}.", "Write it like 4,7-9.") from error
