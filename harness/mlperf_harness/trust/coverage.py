"""Add up the segments that several reviewers replayed.

A statement counts only for the very run that it names, and only if someone other than that run's author signed it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from mlperf_harness.formats.coverage import ChainCoverage, Review
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.formats.stages import unfold
from mlperf_harness.trust.runs import SignedRun
from mlperf_harness.trust.segments import chains
from mlperf_harness.trust.signatures import TrustedSigners


@dataclass(frozen=True)
class SignedComparison:
    """One result of an intact reproduction."""

    signer: str
    result: Comparison

    def is_about(self, run: SignedRun) -> bool:
        return bool(self.result.original and self.result.original.statement == run.statement)


def coverage_of(
    run: SignedRun, authors: Collection[str], statements: Sequence[SignedComparison], trust: TrustedSigners
) -> Iterator[ChainCoverage]:
    """The coverage of each of a run's chains. `authors` are the keys that signed a package of it."""
    for name, segments in chains(unfold(run.recipe.stages).values()).items():
        numbers = set(range(1, len(segments) + 1))
        found: dict[str, tuple[set[int], set[int]]] = {}
        for one in (one for one in statements if one.is_about(run)):
            for replay in (replay for replay in one.result.segments if replay.name == name):
                equal, differing = found.setdefault(one.signer, (set(), set()))
                equal.update(numbers.intersection(replay.equal))
                if one.result.verdict == "outside-tolerance":  # else equal bits were not promised
                    differing.update(numbers.intersection(replay.differing))
        reviews = tuple(
            Review(
                signer=signer,
                trusted_as=trust.names.get(signer),
                is_author=signer in (run.signer, *authors),
                equal=tuple(sorted(equal)),
                differing=tuple(sorted(differing)),
            )
            for signer, (equal, differing) in sorted(found.items())
        )
        counted = [review for review in reviews if not review.is_author]
        disputed = {number for review in counted for number in review.differing}
        yield ChainCoverage(
            workload=run.recipe.workload,
            statement=run.statement,
            name=name,
            count=len(segments),
            reviews=reviews,
            covered=tuple(sorted({number for review in counted for number in review.equal} - disputed)),
            disputed=tuple(sorted(disputed)),
        )


def on_unknown_keys(chain: ChainCoverage) -> set[int]:
    """The covered segments that no trusted key replayed. Anyone can make a key, the author too."""
    trusted = (review for review in chain.reviews if review.trusted_as and not review.is_author)
    return set(chain.covered) - {number for review in trusted for number in review.equal}
