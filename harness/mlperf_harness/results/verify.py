"""`verify`: are these the bytes that a trusted key signed?"""

import shlex
import zipfile
from collections.abc import Iterable
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Check, Finding
from mlperf_harness.formats.limits import MIB
from mlperf_harness.host.files import read_bytes
from mlperf_harness.results.find import OpenedResult, find_results, open_result, open_results
from mlperf_harness.results.run import Run
from mlperf_harness.trust.signatures import PublicKey, TrustedSigners, parse_public, signer_findings
from mlperf_harness.trust.stages import VERIFY_STAGES, chain_findings

PROVES = (
    "This checks that the files are the ones that were signed, and not that the result is true:"
    " `mlperf grade` recomputes its score, and `mlperf reproduce` reruns it."
)


def signers(result: OpenedResult) -> list[str]:
    """The fingerprints of an intact result: a package's own, and its runs'."""
    seals = [result.sealed, *(run.sealed for run in result.runs)] if result.sealed else []
    return list(dict.fromkeys(sealed.signed.fingerprint for sealed in seals))


def verification(findings: Iterable[Finding]) -> Check:
    return Check(title="Verification", findings=tuple(findings), notes=(PROVES,))


def _stage_findings(run: Run) -> list[Finding]:
    try:
        return chain_findings(VERIFY_STAGES, run.signed) if run.recipe.stages else []
    except InputError:  # whether a recipe or a report can be read is for `grade` and `reproduce` to say
        return []


def verify(path: Path, trust: TrustedSigners) -> Check:
    findings: list[Finding] = []
    for found in find_results(path):
        with open_result(found) as result:
            findings += [
                *result.findings,
                *(finding for run in result.runs for finding in _stage_findings(run)),
                *signer_findings(signers(result), trust, result.path, shlex.quote(str(found.location))),
            ]
    return verification(findings)


def keys_at(path: Path) -> list[PublicKey]:
    """The key in a public key file, or the keys that signed one intact result."""
    if path.is_file() and not zipfile.is_zipfile(path):
        return [parse_public(read_bytes(path, MIB), path)]
    with open_results(path) as results:
        if len({signer for result in results for signer in signers(result)}) > 1 and len(results) > 1:
            raise InputError(f"{path} holds results from several signers.", "Name one result.")
        seals = [
            sealed for result in results for sealed in (result.intact(), *(run.sealed for run in result.runs))
        ]
        return list({sealed.signed.fingerprint: sealed.signed.signer for sealed in seals}.values())
