"""Dossiers, bundled files, and the release table."""

from collections.abc import Iterator, Sequence

from mlperf_harness.commands.audits.model import Policy, Problem, conclude
from mlperf_harness.formats.datasets import Dataset
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import local_files
from mlperf_harness.trust.grading import needs_approval

DOSSIER = Rule("audit.dossier", "Its dossier gives its source, licence and release status.")
BUNDLED = Rule("audit.bundled-data", "Its bundled files have the declared hashes.")
FETCH_ONLY = Rule("audit.fetch-only", "It is only ever fetched from upstream, under a documented policy.")
RELEASE = Rule("audit.release", "Its terms allow the public results that use it.")


def dataset_findings(
    registry: Registry, name: str, policy: Policy, released: bool, public_users: Sequence[str]
) -> Iterator[Finding]:
    """Audit one dataset. It counts as `released` unless only experimental workloads use it."""
    dataset = registry.datasets[name]
    if released:
        yield from conclude(DOSSIER, registry, "datasets", name, _dossier(dataset))
    if dataset.path and dataset.files:
        yield from conclude(BUNDLED, registry, "datasets", name, _bundled(registry, dataset, dataset.path))
    if policy == "public":
        if dataset.public_release_status and not dataset.may_redistribute:
            yield from conclude(FETCH_ONLY, registry, "datasets", name, _fetch_only(dataset))
        yield _release(registry, name, public_users)


def _dossier(dataset: Dataset) -> Iterator[Problem]:
    needed = ["source", "license_status", "public_release_status"]
    if dataset.public_release_status == "public-ok-with-attribution":
        needed += ["attribution", "license"]
    for field in needed:
        if not (getattr(dataset, field) or "").strip():
            yield Problem(field, f"its dossier has no {field}.", f"Add `{field}`.")


def _bundled(registry: Registry, dataset: Dataset, path: str) -> Iterator[Problem]:
    present = {name: file for name, file in local_files(registry.path(path)).items() if file.is_file()}
    remedy = "Restore the file, or declare what it is now."
    for index, declared in enumerate(dataset.files):
        if (file := present.get(declared.name)) is None:
            if not declared.sources:
                yield Problem(f"files.{index}", f"{declared.name} is not in {path}.", remedy)
        elif (found := (sha256_file(file), file.stat().st_size)) != (declared.sha256, declared.bytes):
            message = (
                f"{declared.name} has the SHA-256 {found[0]} and {found[1]} bytes, and not those declared."
            )
            yield Problem(f"files.{index}.sha256", message, remedy)


def _fetch_only(dataset: Dataset) -> Iterator[Problem]:
    status = dataset.public_release_status
    if status == "public-ok-fetch-only" and not dataset.fetch_policy.strip():
        remedy = "Say in `fetch_policy` where each user gets it."
        yield Problem(
            "public_release_status", f"it is {status}, with no documented policy.", remedy, "blocks"
        )
    if dataset.path:
        yield Problem(
            "path", f"it is {status}, yet the registry carries it.", "Fetch it from its source.", "blocks"
        )


def _release(registry: Registry, name: str, public_users: Sequence[str]) -> Finding:
    dataset, place = registry.datasets[name], registry.place("datasets", name, "public_release_status")
    licence = dataset.license_status or "no licence status"
    terms = f"{name}: {licence}, {dataset.public_release_status or 'no release status'}."
    values = dataset.model_dump(mode="json", include={"license_status", "public_release_status", "approvals"})
    values |= {"dataset": name, "workloads": list(public_users)}
    if public_users and (needs_approval(dataset) or dataset.public_release_status is None):
        return RELEASE.blocks(
            place,
            f"{terms} No approval is recorded for the public results of {', '.join(public_users)}.",
            "Keep those workloads systems-only, or record the maintainers' decision under `approvals`.",
            **values,
        )
    remarks = [f"{a.decision} by {a.by} on {a.date}: {a.link}" for a in dataset.approvals]
    if not public_users:
        remarks.append("No public workload uses it.")
    return RELEASE.passes(place, " ".join([terms, *remarks]), **values)
