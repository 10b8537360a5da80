"""Sign every file of a folder, and check a folder against its signature."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pydantic import JsonValue

from mlperf_harness import __version__
from mlperf_harness.formats import limits
from mlperf_harness.formats.base import M, parse_model
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.findings import Finding, Rule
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
)
from mlperf_harness.host.files import list_tree, read_bytes
from mlperf_harness.host.hashing import hash_file
from mlperf_harness.trust.signatures import (
    PrivateKey,
    SignedStatement,
    open_envelope,
    parse_public,
    public_pem,
    sign_statement,
)

SIGNATURE = Rule("verify.signature", "signer.pem signed the statement in provenance.json.")
FILES = Rule("verify.files", "The files are exactly those that the statement names.")


def _build_type(kind: Kind) -> str:
    return f"urn:mlperf-edu:{kind}:1"


def seal_folder(
    folder: Path,
    kind: Kind,
    key: PrivateKey,
    parameters: Mapping[str, JsonValue],
    dependencies: Mapping[str, str] | None = None,
    machine: JsonValue = None,
) -> None:
    """`dependencies` are `sha256:` digests by name."""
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
        build_type=_build_type(kind),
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

    def read(self, model: type[M], name: str) -> M:
        """Parse a signed document from the very bytes that were signed."""
        if name not in self.files:
            raise InputError(f"{name} is not among the signed files.")
        data = read_bytes(self.folder / name, limits.JSON_BYTES)
        if hashlib.sha256(data).hexdigest() != self.files[name]:
            raise CheckError(f"{name} changed while it was being checked.")
        return parse_model(model, data, name)


def check_seal(
    folder: Path, path: str, *, finished: bool = True
) -> tuple[SignedFolder | None, list[Finding]]:
    """`path` labels the findings. A run is not `finished` until its derived files are written."""
    tree = list_tree(folder)
    try:
        for name in (ENVELOPE, SIGNER):
            if name not in tree.files:
                raise CheckError(f"{name} is missing, or is not a regular file.")
        key = parse_public(read_bytes(folder / SIGNER, limits.MIB), SIGNER)
        signed = open_envelope(read_bytes(folder / ENVELOPE, limits.JSON_BYTES), key)
    except HarnessError as error:
        return None, [SIGNATURE.fails(path, error.message.replace(f"{folder}/", ""), error.remedy)]
    kind = _kind(signed, path)
    expected = {subject.name: subject.digest for subject in signed.statement.subject}
    derived = [name for name in DERIVED if kind == "run" and (finished or name in tree.files)]
    found = {name: hash_file(folder / name) if name in expected else None for name in tree.files}
    faults = list(_faults(expected, found, tree.irregular, (ENVELOPE, *derived), path))
    findings = [SIGNATURE.passes(path, f"Signed by {signed.fingerprint}.", statement=signed.digest), *faults]
    if faults:
        return None, findings
    findings.append(FILES.passes(path, f"All {len(expected)} files are as they were signed."))
    return SignedFolder(
        folder, kind, signed, {name: digest.sha256 for name, digest in expected.items()}
    ), findings


def _kind(signed: SignedStatement, path: str) -> Kind:
    build_type = signed.statement.predicate.build_definition.build_type
    kinds: Sequence[Kind] = get_args(Kind)
    for kind in kinds:
        if _build_type(kind) == build_type:
            return kind
    raise InputError(
        f"{path} has the format {build_type[:80]!r}, which this version cannot read.",
        "Upgrade mlperf-edu-harness.",
    )


def _faults(
    expected: Mapping[str, Digests],
    found: Mapping[str, FileDigest | None],
    irregular: Sequence[str],
    unsigned: Sequence[str],
    path: str,
) -> Iterator[Finding]:
    for name in irregular:
        yield FILES.fails(path, f"Not a regular file: {name}", file=name, change="irregular")
    for name in (*expected, *unsigned):
        if name not in found and name not in irregular:
            yield FILES.fails(path, f"Missing: {name}", file=name, change="missing")
    for name, actual in found.items():
        if actual is None and name not in unsigned:
            yield FILES.fails(path, f"Extra: {name}", file=name, change="extra")
        elif actual and (actual.sha256, actual.blake3) != (expected[name].sha256, expected[name].blake3):
            yield FILES.fails(
                path,
                f"Changed: {name}",
                file=name,
                change="changed",
                signed=expected[name].sha256,
                found=actual.sha256,
            )
