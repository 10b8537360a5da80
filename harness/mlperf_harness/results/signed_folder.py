"""Sign every file of a folder, and check a folder against its signature."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from mlperf_harness import __version__
from mlperf_harness.formats import limits
from mlperf_harness.formats.base import M, parse_model
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.findings import Finding
from mlperf_harness.formats.statement import (
    DERIVED,
    ENVELOPE,
    SIGNER,
    BuildDefinition,
    Dependency,
    Digests,
    FileDigest,
    Kind,
    Predicate,
    Statement,
    Subject,
    build_type,
)
from mlperf_harness.host.files import list_tree, read_bytes
from mlperf_harness.host.hashing import hash_file
from mlperf_harness.trust.signatures import (
    FILES,
    SIGNATURE,
    FolderListing,
    PrivateKey,
    SignedStatement,
    file_faults,
    open_envelope,
    parse_public,
    public_pem,
    sign_statement,
    withheld_files,
)


def seal_folder(
    folder: Path,
    kind: Kind,
    key: PrivateKey,
    parameters: Mapping[str, JsonValue],
    dependencies: Mapping[str, str] | None = None,
    machine: JsonValue = None,
) -> None:
    """Sign a folder's files, and write the statement and the public key into it.

    `dependencies` are `sha256:` digests by name.
    """
    (folder / SIGNER).write_bytes(public_pem(key.public_key()))
    unsigned = (ENVELOPE, *(DERIVED if kind == "run" else ()))
    digests = {name: hash_file(folder / name) for name in list_tree(folder).files if name not in unsigned}
    (folder / ENVELOPE).write_bytes(sign_files(digests, kind, key, parameters, dependencies, machine))


def sign_files(
    digests: Mapping[str, FileDigest],
    kind: Kind,
    key: PrivateKey,
    parameters: Mapping[str, JsonValue],
    dependencies: Mapping[str, str] | None = None,
    machine: JsonValue = None,
) -> bytes:
    definition = BuildDefinition(
        build_type=build_type(kind),
        external_parameters=dict(parameters),
        internal_parameters={"machine": machine} if machine else {},
        resolved_dependencies=tuple(
            Dependency(name=name, digest={"sha256": digest.removeprefix("sha256:")})
            for name, digest in (dependencies or {}).items()
        ),
    )
    builder: JsonValue = {"id": "urn:mlperf-edu:harness", "version": {"mlperf-edu-harness": __version__}}
    subjects = (
        Subject(name=name, digest=Digests(sha256=digest.sha256, blake3=digest.blake3))
        for name, digest in sorted(digests.items())
    )
    predicate = Predicate(build_definition=definition, run_details={"builder": builder})
    return sign_statement(Statement(subject=tuple(subjects), predicate=predicate), key)


@dataclass(frozen=True)
class SignedFolder:
    """A folder whose files were exactly those that its signer signed."""

    folder: Path
    kind: Kind
    signed: SignedStatement
    files: Mapping[str, str]
    """The SHA-256 of each, by name."""
    withheld: frozenset[str] = frozenset()
    """Those of `files` that its package carries only as digests."""

    def read(self, model: type[M], name: str) -> M:
        """Parse a signed document from the very bytes that were signed."""
        if name not in self.files:
            raise InputError(f"{name} is not among the signed files.")
        data = read_bytes(self.folder / name, limits.JSON_BYTES)
        if hashlib.sha256(data).hexdigest() != self.files[name]:
            raise CheckError(f"{name} changed while it was being checked.")
        return parse_model(model, data, name)


def check_seal(
    folder: Path, path: str, *, finished: bool = True, enclosed: bool = False
) -> tuple[SignedFolder | None, list[Finding]]:
    """Check a folder against its signature. `path` labels the findings, and `FolderListing` explains the options."""
    tree = list_tree(folder)
    try:
        for name in (ENVELOPE, SIGNER):
            if name not in tree.files:
                raise CheckError(f"{name} is missing, or is not a regular file.")
        key = parse_public(read_bytes(folder / SIGNER, limits.MIB), SIGNER)
        signed = open_envelope(read_bytes(folder / ENVELOPE, limits.JSON_BYTES), key)
    except HarnessError as error:
        return None, [SIGNATURE.fails(path, error.message.replace(f"{folder}/", ""), error.remedy)]
    kind, files = signed.kind, signed.files
    digests = {name: hash_file(folder / name) if name in files else None for name in tree.files}
    found = FolderListing(digests, tree.irregular, enclosed, finished)
    findings = [SIGNATURE.passes(path, f"Signed by {signed.fingerprint}.", statement=signed.digest)]
    if faults := list(file_faults(signed, found, path)):
        return None, [*findings, *faults]
    withheld = sorted(withheld_files(signed, found))
    findings.append(FILES.passes(path, f"All {len(files) - len(withheld)} files are as they were signed."))
    if withheld:
        message = f"The package has only the digests of {len(withheld):,} more: {', '.join(withheld[:5])}."
        findings.append(
            FILES.warns(path, message, "`mlperf reproduce` makes them again.", withheld=[*withheld])
        )
    return SignedFolder(folder, kind, signed, files, frozenset(withheld)), findings
