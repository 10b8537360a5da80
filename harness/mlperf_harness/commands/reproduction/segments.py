"""The reviewer's choice of segments."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.stages import SEGMENTS, parse_ranges, unfold
from mlperf_harness.results.run import Run
from mlperf_harness.trust.agreement import is_portable
from mlperf_harness.trust.segments import chains, draw, numbered, with_followers


@dataclass(frozen=True)
class SegmentChoice:
    """What `--sample` and `--segments` ask for."""

    sample: int | None = None
    numbers: Collection[int] = ()
    has_workers: bool = False
    """Whether a cluster reruns the original's own recipe, so that no segment need wait for another."""

    @property
    def is_asked(self) -> bool:
        return bool(self.sample or self.numbers)

    def among(self, runs: Sequence[Run]) -> list[Run]:
        """The runs that it is about."""
        chosen = [run for run in runs if not self.is_asked or _has_segments(run)]
        if runs and not chosen:
            raise InputError("No stage there has segments.", "Reproduce it without choosing any.")
        return chosen

    def replays_at_once(self, original: Run) -> bool:
        """Whether even a rerun of all segments starts each from the original's state, and not from its own."""
        recipe = original.recipe
        if recipe.part or not _has_segments(original):
            return False
        if any(name.startswith(f"{SEGMENTS}/") for name in original.withheld):
            return False
        repeats = recipe.device == "cpu" and is_portable(recipe.numerics, original.report.image.platform)
        return self.is_asked or (self.has_workers and repeats)

    def narrowed(self, original: Run, names: list[str], start: Collection[str]) -> list[str]:
        """Of these instances, the chosen segments, those of the stages in `start`, and what follows from them."""
        if not self.is_asked:
            return names
        instances = unfold(original.recipe.stages)
        if not (found := chains(instances[name] for name in names)):
            raise InputError("The stages that --claim or --from chose have no segments.")
        if self.sample:
            entropy = secrets.SystemRandom()  # the reviewer's own, which the author cannot foresee
            picked = {
                segments[number - 1].name
                for segments in found.values()
                for number in draw(len(segments), self.sample, entropy)
            }
        else:
            picked = numbered(found, self.numbers)
        picked |= {name for name in names if instances[name].stage in start and not instances[name].segment}
        return with_followers(instances, names, picked)


def _has_segments(run: Run) -> bool:
    return any(stage.segments for stage in run.recipe.stages.values())


def segment_choice(sample: int | None, segments: str | None, *, has_workers: bool) -> SegmentChoice:
    if sample is not None and segments is not None:
        raise InputError("--sample draws segments and --segments names them.", "Give one of the two.")
    if sample is not None and sample < 2:
        raise InputError("A sample holds the first and the last segment, so --sample is at least 2.")
    try:
        return SegmentChoice(sample, () if segments is None else parse_ranges(segments), has_workers)
    except ValueError as error:
        raise InputError(f"In --segments, {error}.", "Write it like 4,7-9.") from error
