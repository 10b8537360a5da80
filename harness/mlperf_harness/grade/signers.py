"""Who signed a submission, and whether they belong to the class."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mlperf_harness.errors import InputError
from mlperf_harness.findings.model import Finding
from mlperf_harness.grade.rules import SIGNER
from mlperf_harness.provenance.trust import Trust, load_trust, read_allowed_signers
from mlperf_harness.result.find import Opened
from mlperf_harness.result.verify import signers


def class_trust(roster: Path | None, named: Sequence[str], key: str | None) -> Trust:
    """With a roster or named signers, nobody else counts: not even the grader."""
    if roster is None:
        return load_trust(named, key)
    if not (names := read_allowed_signers(roster)):
        raise InputError(f"The roster {roster} allows no Ed25519 key.", "Each line is: NAME ssh-ed25519 KEY.")
    return Trust((load_trust(named).names if named else {}) | names, exclusive=True)


def signer_findings(result: Opened, trust: Trust) -> Iterator[Finding]:
    for signer in (everyone := signers(result)):
        if signer in trust.names:
            yield SIGNER.passes(result.path, f"The signer is {trust.names[signer]}.", signer=signer)
        elif trust.exclusive:
            yield SIGNER.fails(result.path, f"The signer, {signer}, is not on the roster.", signer=signer)
        else:
            remedy = "Name the class's keys with --roster."
            yield SIGNER.warns(result.path, f"The signer, {signer}, is unknown.", remedy, signer=signer)
    if len({trust.names.get(signer, signer) for signer in everyone}) > 1:
        yield SIGNER.warns(result.path, "It holds a run that someone else signed.", signers=[*everyone])
