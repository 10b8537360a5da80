"""The public keys that `key trust` finds at a path."""

import zipfile
from pathlib import Path

from mlperf_harness.errors import InputError
from mlperf_harness.files.documents import read_bytes
from mlperf_harness.limits import MIB
from mlperf_harness.provenance.keys import PublicKey, parse_public
from mlperf_harness.result.find import open_results
from mlperf_harness.result.verify import signers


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
