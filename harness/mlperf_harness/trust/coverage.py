"""Add up the segments that several reviewers replayed.

A statement counts only for the very run that it names, and only if someone other than that run's author signed it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from mlperf_harness.formats.coverage import ChainCoverage, Review
from mlperf_harness.formats.reproduction import Comparison, SegmentReplay
from mlperf_harness.formats.stages import Instance, unfold
from mlperf_harness.trust.runs import SignedRun
from mlperf_harness.trust.segments import chains
from mlperf_harness.trust.signatures import TrustedSigners


@dataclass(frozen=True)
class SignedComparison:
    """One result of an intact reproduction."""

    signer: str
    result: Comparison
    has_overrides: bool = False
    """Whether the reviewer changed the seed or another setting."""

    def is_about(self, run: SignedRun) -> bool:
        return bool(self.result.original and self.result.original.statement == run.statement)

    def replay(self, chain: str) -> SegmentReplay:
        own = (replay for replay in self.result.segments if replay.name == chain)
        return next(own, SegmentReplay(name=chain, count=0))

    @property
    def objection(self) -> str:
        """What the rerun found wrong, unless that is a state. Equal states must not hide a forged score."""
        result = self.result
        differing = [replay for replay in result.segments if replay.differing]
        if self.has_overrides or result.rerun is None or not all(replay.excuse for replay in differing):
            return ""
        if result.verdict == "outside-tolerance" or (result.verdict == "not-comparable" and not differing):
            return f"{result.verdict}. {result.reason}"
        failing = (claim for claim in result.claims if claim.status == "fails")
        return " ".join(f"The claim {claim.id} fails: {claim.reason}." for claim in failing)


def coverage_of(
    run: SignedRun, authors: Collection[str], statements: Sequence[SignedComparison], trust: TrustedSigners
) -> Iterator[ChainCoverage]:
    """The coverage of each of a run's chains. `authors` are the keys that signed a package of it."""
    instances, authors = unfold(run.recipe.stages), {run.signer, *authors}
    about = [one for one in statements if one.is_about(run)]
    independent = [one for one in about if one.signer not in authors]
    for name, segments in chains(instances.values()).items():
        count = len(segments)
        reviews = tuple(
            _review([one for one in about if one.signer == signer], name, count, authors, trust)
            for signer in sorted({one.signer for one in about})
        )
        counted = [review for review in reviews if not review.is_author]
        disputed = {number for review in counted for number in review.differing}
        if any(one.objection and count in one.replay(name).equal for one in independent):
            disputed.add(count)
        # A segment is equal only if it had the original's inputs, so whoever made those for it has checked them.
        sources = _sources(instances, segments[0])
        is_founded = any(
            one.replay(name).equal and sources <= set(one.result.replayed) for one in independent
        )
        yield ChainCoverage(
            workload=run.recipe.workload,
            statement=run.statement,
            name=name,
            count=count,
            reviews=tuple(
                one for one in reviews if one.equal or one.differing or one.excused or one.objections
            ),
            covered=tuple(sorted({number for review in counted for number in review.equal} - disputed)),
            disputed=tuple(sorted(disputed)),
            on_trust=() if is_founded else tuple(one for one in instances if one in sources),
        )


def _review(
    statements: Sequence[SignedComparison],
    chain: str,
    count: int,
    authors: Collection[str],
    trust: TrustedSigners,
) -> Review:
    """Add up what the statements of one key say about a chain of `count` segments."""
    signer, numbers = statements[0].signer, set(range(1, count + 1))
    equal: set[int] = set()
    by_excuse: dict[str, set[int]] = {}
    for replay in (one.replay(chain) for one in statements):
        equal.update(numbers.intersection(replay.equal))
        if differing := numbers.intersection(replay.differing):
            by_excuse.setdefault(replay.excuse, set()).update(differing)
    return Review(
        signer=signer,
        trusted_as=trust.names.get(signer),
        is_author=signer in authors,
        equal=tuple(sorted(equal)),
        differing=tuple(sorted(by_excuse.get("", ()))),
        excused={excuse: tuple(sorted(found)) for excuse, found in by_excuse.items() if excuse},
        objections=tuple(dict.fromkeys(one.objection for one in statements if one.objection)),
    )


def _sources(instances: Mapping[str, Instance], first: Instance) -> set[str]:
    """The instances that lead up to a first segment, back to any earlier chain, which has its own coverage."""
    found: set[str] = set()
    waiting, seen = list(first.needs), set[int]()
    while waiting:
        if id(group := waiting.pop()) not in seen:  # instances that need the same ones share a group
            seen.add(id(group))
            for instance in (instances[name] for name in group if not instances[name].segment):
                found.add(instance.name)
                waiting += instance.needs
    return found


def on_unknown_keys(chain: ChainCoverage) -> set[int]:
    """The covered segments that no trusted key replayed. Anyone can make a key, the author too."""
    trusted = (review for review in chain.reviews if review.trusted_as and not review.is_author)
    return set(chain.covered) - {number for review in trusted for number in review.equal}
