"""Read reviewers' statements, and say which segments they cover."""

from collections.abc import Iterator, Sequence

from mlperf_harness.commands.arguments import as_path
from mlperf_harness.formats.coverage import ChainCoverage, Coverage, Review
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.reproduction import Reproduction
from mlperf_harness.formats.stages import as_ranges
from mlperf_harness.host.console import say
from mlperf_harness.host.keys import load_trust
from mlperf_harness.results.find import OpenedResult, distinct_runs, find_results, open_result
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.spreadsheet import to_csv
from mlperf_harness.results.verify import signers
from mlperf_harness.trust.coverage import SignedComparison, coverage_of, on_unknown_keys
from mlperf_harness.trust.papers import tally


def _statements(place: str) -> Iterator[SignedComparison]:
    """A reviewer's output folder holds reruns too, which are large and need not be opened."""
    found = [one for one in find_results(as_path(place)) if (one.location / "reproduction.json").exists()]
    if not found:
        raise InputError(f"{place} holds no reviewer's statement.", "Name a folder that `reproduce` wrote.")
    for location in found:
        with open_result(location) as opened:
            if (sealed := opened.intact()).kind != "reproduction":
                raise InputError(f"{opened.path} is no reviewer's statement.")
            stated = sealed.read(Reproduction, "reproduction.json")
        for result in stated.results:
            yield SignedComparison(sealed.signed.fingerprint, result, bool(stated.overrides))


def read_coverage(originals: Sequence[OpenedResult], places: Sequence[str]) -> Coverage:
    """What the statements at these places cover of the originals, which must be intact."""
    statements = [statement for place in places for statement in _statements(place)]
    runs = [run.signed for run in distinct_runs(list(originals)) if not run.recipe.part]
    authors, trust = {signer for result in originals for signer in signers(result)}, load_trust()
    chains = tuple(chain for run in runs for chain in coverage_of(run, authors, statements, trust))
    if not chains:
        raise InputError("No stage there has segments, so there is no coverage to add up.")
    if others := sum(not any(map(one.is_about, runs)) for one in statements):
        say(f"Passed over, since they are about other runs: {others:,} of {len(statements):,} reviews.")
    return Coverage(chains=chains)


def _reviewer(review: Review) -> str:
    if review.is_author:
        return f"{review.signer} (the author, so it does not count)"
    return f"{review.signer} ({f'trusted: {review.trusted_as}' if review.trusted_as else 'an unknown key'})"


def coverage_rows(chain: ChainCoverage) -> Iterator[tuple[str, str]]:
    yield "Segments of", f"{chain.workload}: {chain.name}, in the run {chain.statement[:19]}"
    yield "Covered", f"{len(chain.covered):,} of {chain.count:,}"
    for review in chain.reviews:
        if review.equal:
            yield "Equal", f"{as_ranges(review.equal)} for {_reviewer(review)}"
        if review.differing:
            yield "DIFFERS", f"{as_ranges(review.differing)} for {_reviewer(review)}"
        for excuse, numbers in review.excused.items():
            yield (
                "Undecided",
                f"{as_ranges(numbers)} gave another state for {_reviewer(review)}, but {excuse}.",
            )
        for objection in review.objections:
            yield "OBJECTION", f"From {_reviewer(review)}: {objection}"
    yield "Left", as_ranges(chain.left) or "none"
    if chain.on_trust:
        stages = dict.fromkeys(name.partition("/")[0] for name in chain.on_trust)
        options = " ".join(f"--from {stage}" for stage in stages)
        yield (
            "On trust",
            f"The chain starts from the outputs of {tally(chain.on_trust)}, which no reviewer has made again."
            f" `mlperf reproduce {options} --segments 1` does.",
        )
    if doubtful := on_unknown_keys(chain):
        yield (
            "Note",
            f"Only unknown keys vouch for {as_ranges(doubtful)}. Anyone can make a key, the author too.",
        )


def coverage_page(found: Coverage) -> str:
    return render("coverage.html", chains=[(chain, list(coverage_rows(chain))) for chain in found.chains])


def coverage_csv(found: Coverage) -> str:
    rows = [
        (chain.workload, chain.name, number, state, review.signer, not review.is_author, found.notice)
        for chain in found.chains
        for review in chain.reviews
        for state, numbers in (
            ("equal", review.equal),
            ("differs", review.differing),
            *(("undecided", numbers) for numbers in review.excused.values()),
            ("objection", ("",) if review.objections else ()),
        )
        for number in numbers
    ]
    return to_csv(["workload", "chain", "segment", "state", "signer", "counts", "notice"], rows)
