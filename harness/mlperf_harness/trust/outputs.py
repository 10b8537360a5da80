"""When two runs' outputs count as equal, and how a verdict says so."""

from collections.abc import Iterator, Mapping, Sequence

from mlperf_harness.formats.contents import Reading
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import OutputComparison
from mlperf_harness.trust.names import pair_names

Readings = Mapping[str, Reading]
"""What reading an output beside its partner found, by its name in the original."""


def compared(
    theirs: Mapping[str, str], ours: Mapping[str, str], readings: Readings
) -> tuple[OutputComparison, ...]:
    """Compare outputs, which are given as digests by name. Two that were not read are equal only bit for bit."""
    partners = pair_names(theirs, ours)
    found = [
        _judged(name, theirs[name], partner, ours[partner], readings.get(name, Reading()))
        for name, partner in partners.items()
    ]
    found += [
        OutputComparison(name=n, original=theirs[n], rerun=None) for n in theirs.keys() - partners.keys()
    ]
    found += [OutputComparison(name=n, original=None, rerun=ours[n]) for n in ours.keys() - partners.values()]
    return tuple(sorted(found, key=lambda output: output.name))


def _judged(name: str, original: str, partner: str, rerun: str, reading: Reading) -> OutputComparison:
    output = OutputComparison(
        name=name,
        original=original,
        rerun=rerun,
        rerun_name="" if partner == name else partner,
        figures=reading.figures,
    )
    if original == rerun:
        return output
    if reading.digests and reading.digests[0] == reading.digests[1] and reading.metadata:
        return output.replace(metadata=reading.metadata)
    return output.replace(places=reading.places, more_places=reading.more_places, unread=reading.problem)


def stated_changes(first: Report, second: Report) -> list[str]:
    """The deterministic outputs that differ by two reports' own word, which is all there is of reference runs.

    An output that only the second has is no change: code may come to write more, and still give all the old bits.
    """
    changed = []
    for output in compared(first.deterministic_outputs, second.deterministic_outputs, {}):
        theirs = first.content_digests.get(output.name)
        ours = second.content_digests.get(output.rerun_name or output.name)
        if output.original and not (output.equal or (theirs and theirs == ours)):
            changed.append(output.name)
    return changed


def listed(names: list[str], unnamed: int = 0) -> str:
    more = len(names[5:]) + unnamed
    return ", ".join(names[:5]) + (f" and {more:,} more" if more else "")


def sameness(outputs: Sequence[OutputComparison]) -> str:
    """Say in which sense these equal outputs are the same."""
    exact = [output.name for output in outputs if not output.metadata]
    stamped = [f"{output.name} ({', '.join(output.metadata)})" for output in outputs if output.metadata]
    sentences = [
        exact and f"The same bit for bit: {listed(exact)}.",
        stamped and f"The same but for metadata: {listed(stamped)}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def remarks(output: OutputComparison) -> Iterator[str]:
    """Yield a sentence for all that is known about how an output's two files differ, or their names."""
    if output.original is None or output.rerun is None:
        yield f"Only the {'rerun' if output.rerun else 'original'} wrote it."
    if output.rerun_name:
        yield f"The rerun named it {output.rerun_name}."
    if output.metadata:
        yield f"It differs only in metadata: {', '.join(output.metadata)}."
    for place in output.places:
        yield f"{place.where[:1].upper()}{place.where[1:]}: {place.how}."
    if output.more_places:
        yield f"It differs in {output.more_places:,} more place{'s' if output.more_places > 1 else ''}."
    if output.unread:
        yield output.unread


def described(output: OutputComparison) -> str:
    """Those remarks as one text."""
    return " ".join(remarks(output))
