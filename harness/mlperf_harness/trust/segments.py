"""Replaying a chain of segments: which ones to take, whether their states repeat, and what a pass is worth.

States are compared exactly, by the digests that both runs signed. No tolerance excuses a replayed segment, since
a forger can hide any weights in a series of small steps.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from random import Random

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.reproduction import Comparison, SegmentReplay, Verdict
from mlperf_harness.formats.stages import Instance, as_ranges, unfold
from mlperf_harness.trust.agreement import changed_outputs, why_bits_may_differ
from mlperf_harness.trust.outputs import listed
from mlperf_harness.trust.parts import as_far_as
from mlperf_harness.trust.repeats import MACHINE, REPEATS
from mlperf_harness.trust.runs import InspectedRun, SignedRun, matching
from mlperf_harness.trust.verdicts import SOMETHING

STATES = Rule("reproduce.states", "Each segment that ran again left the original's state, bit for bit.")


def has_segments(recipe: Recipe) -> bool:
    return any(stage.segments for stage in recipe.stages.values())


def chains(instances: Iterable[Instance]) -> dict[str, list[Instance]]:
    """The segments among these instances, in order, by the name of the whole that they make up."""
    found: dict[str, list[Instance]] = {}
    for instance in instances:
        if instance.segment:
            found.setdefault(instance.whole, []).append(instance)
    return found


def draw(count: int, size: int, entropy: Random) -> list[int]:
    """The first and last of `count` segments, and so many others at random that there are `size` in all."""
    middle = range(2, count)
    return sorted({1, count, *entropy.sample(middle, min(size - 2, len(middle)))})


def chance_of_catching(count: int, size: int, bad: int) -> float:
    """The chance that a draw holds one of `bad` segments, which a forger would put between the two ends."""
    return 1 - math.comb(count - 2 - bad, size - 2) / math.comb(count - 2, size - 2)


def _tenth(count: int) -> int:
    return math.ceil(count / 10)


def with_followers(
    instances: Mapping[str, Instance], among: Sequence[str], picked: Collection[str]
) -> list[str]:
    """Those of `among` that are picked, or that are no segment and need the outputs of one that is kept."""
    kept: dict[str, None] = {}
    for instance in (instances[name] for name in among):
        follows = not instance.segment and any(not kept.keys().isdisjoint(group) for group in instance.needs)
        if follows or instance.name in picked:
            kept[instance.name] = None
    return list(kept)


def numbered(found: Mapping[str, Sequence[Instance]], numbers: Collection[int]) -> set[str]:
    """The segments with these numbers, in each chain that is long enough."""
    longest = max(found, key=lambda name: len(found[name]))
    if max(numbers) > len(found[longest]):
        raise InputError(f"There is no segment {max(numbers)}: {longest} has {len(found[longest])}.")
    return {one.name for segments in found.values() for one in segments if one.segment in numbers}


def _states(run: SignedRun, instances: Mapping[str, Instance]) -> dict[str, dict[str, str]]:
    """The state that each segment left, by the paths in its working copy."""
    found = {}
    for step in run.report.steps:
        if step.stage and (instance := instances.get(step.name)) and instance.state:
            files = matching(step.stage.outputs, [instance.stored(instance.state)])
            found[step.name] = {name.removeprefix(instance.stored("")): one for name, one in files.items()}
    return found


def with_states(
    found: Comparison, original: InspectedRun, rerun: InspectedRun, *, is_drawn: bool
) -> Comparison:
    """Hold the states of two runs, whose stages each fit together, to one another."""
    instances = unfold(original.recipe.stages)
    theirs, ours = _states(original, instances), _states(rerun, instances)
    changed = {name: changed_outputs(theirs[name], ours[name]) for name in theirs if name in ours}
    inputs = [{s.name: s.stage.inputs for s in run.report.steps if s.stage} for run in (original, rerun)]
    replayed = {name for name in changed if inputs[0][name] == inputs[1][name]}
    differing = [name for name, files in changed.items() if files]
    excuse = _why_states_may_differ(found, original, rerun) if differing else ""
    replays = []
    for name, segments in chains(instances.values()).items():
        own = {number: changed[one.name] for number, one in enumerate(segments, 1) if one.name in replayed}
        replay = SegmentReplay(
            name=name,
            count=len(segments),
            equal=tuple(number for number, files in own.items() if not files),
            differing=tuple(number for number, files in own.items() if files),
        )
        if replay.differing:
            replay = replay.replace(excuse=excuse or _open_question(found))
        replays.append(_with_chances(replay) if is_drawn else replay)
    found = found.replace(segments=tuple(replays))
    if not differing:
        return found
    named = [f"{name} ({listed(changed[name])})" for name in differing if name in replayed]
    where = listed(named) if named else f"{differing[0]}, to which an earlier stage gave other files"
    text = f"The state differs from the original's after {where}."
    verdict: Verdict = "outside-tolerance"
    if excuse:
        text += f" Equal states are not promised, since {excuse}."
        # A whole rerun made its own states, so its metrics still count. A replay rests on the original's.
        verdict = "not-comparable" if rerun.recipe.part else "within-tolerance"
    is_yes = found.verdict in ("identical", "within-tolerance")
    if is_yes or (found.rule == SOMETHING.id and not excuse):
        reason = f"{text} {found.reason}" if verdict == "within-tolerance" or found.diagnosis else text
        return found.replace(verdict=verdict, rule=STATES.id, reason=reason)
    return found.replace(reason=f"{text} {found.reason}")


def _why_states_may_differ(found: Comparison, original: InspectedRun, rerun: InspectedRun) -> str:
    """Empty if equal states are promised. A log that varies is no excuse for weights that our own reruns repeat."""
    reasons = why_bits_may_differ(as_far_as(original, rerun).report, rerun.report, rerun.packages)
    varies = found.diagnosis and found.diagnosis.varied and found.rule not in (REPEATS.id, MACHINE.id)
    return next(reasons, "the code does not repeat them here either" if varies else "")


def _open_question(found: Comparison) -> str:
    """What further reruns left undecided about a state that differs, if anything."""
    if found.rule == MACHINE.id:
        return "the reviewer's CPU or engine may be the cause"
    if (found.rule, found.verdict) == (REPEATS.id, "not-comparable"):
        return "further reruns could not tell whether the code repeats"
    return ""


def _with_chances(replay: SegmentReplay) -> SegmentReplay:
    count, size = replay.count, len(replay.equal)
    if replay.differing or not 2 <= size < count:
        return replay
    one, tenth = (chance_of_catching(count, size, bad) for bad in (1, _tenth(count)))
    return replay.replace(catches_one=one, catches_tenth=tenth)


def worth(replays: Iterable[SegmentReplay]) -> Iterator[str]:
    """Say what a replay that passed shows about the segments that it left out. Equal chains get one sentence."""
    alike: dict[tuple[int, int, float | None, float | None], list[SegmentReplay]] = {}
    for one in replays:
        if 0 < len(one.equal) < one.count:
            alike.setdefault((one.count, len(one.equal), one.catches_one, one.catches_tenth), []).append(one)
    for (count, size, single, tenth), group in alike.items():
        which = listed([f"{one.name} ({as_ranges(one.equal)})" for one in group])
        yield f"{size:,} of {count:,} segments gave the original's state: {which}."
        if single is None or tenth is None:
            yield "They are no random sample, and say nothing of the others."
        else:
            yield (
                f"Such a sample catches one bad segment with a chance of {_percent(single)}, and a tenth of them"
                f" ({_tenth(count):,}) with {_percent(tenth)}. Only a replay of all shows where the weights came from."
            )


def _percent(chance: float) -> str:
    """Never rounds a doubt up to certainty."""
    return f"{min(chance, 0.999):.1%}"
