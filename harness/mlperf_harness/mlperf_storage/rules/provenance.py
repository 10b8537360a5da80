"""The rules on code images, provenance stamps, manifests and published ids."""

import re
from collections.abc import Iterator

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import EDITIONS, FIRST_EDITION, edition_number
from mlperf_harness.mlperf_storage.model import (
    HASH_FILE,
    POINTER,
    POOL_MARKER,
    CodeImage,
    Root,
    Run,
    Submitter,
    latest,
    shown,
)
from mlperf_harness.mlperf_storage.rules.base import SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import listed

POINTERS = StorageRule("CHECK-01", "Every leaf names a code image that the submission holds.", SINCE_3)
IMAGE_CONTENT = StorageRule("CHECK-02", "A code image's name and content match its recorded hash.", SINCE_3)
IMAGES_USED = StorageRule("CHECK-03", "Every code image is named by a leaf.", SINCE_3)
POOLS = StorageRule("CHECK-04", "Code is kept only in marked pools.", SINCE_3)
STAMP = StorageRule("PROV-01", "A provenance stamp is whole, and names its leaf's code image.", SINCE_3)
MANIFEST = StorageRule(
    "PROV-02", "A manifest lists exactly its submitter's leaves, in their edition.", SINCE_3
)
KNOWN_EDITION = StorageRule("EDN-01", "A declared edition is a known one.", SINCE_3)
KNOWN_DLIO = StorageRule("EDN-03", "The run used a revision of DLIO that the edition accepts.", SINCE_3)
CHECKED_EDITION = StorageRule("EDN-04", "A declared edition is the one that was checked.", SINCE_3)
PUBLIC_IDS = StorageRule(
    "RPT-01", "A submitter's table has the same Public IDs as its workloads' tables.", SINCE_3
)

_POINTER = re.compile(r"md5-tree-v2:([0-9a-f]{32})")
_STAMP_SCHEMA = "mlps-run-provenance/1"
_DLIO_COMMITS = (
    "edaf4bb3", "24b13d76", "a7d56e73", "f6796ed2", "252a54b1",
    "86945a7a", "c338e074", "95c6a9d4", "17d982a3", "21c0723d",
)  # fmt: skip


def image_of(leaf: Run, root: Root) -> CodeImage | None:
    """The shared pool comes before the submitter's own, in which 3.0 was published."""
    match = _POINTER.fullmatch(leaf.code_image or "")
    own = (leaf.place.submitter_name or "").lower()
    pools = [
        pool for wanted in ("code-images", own) for pool in root.pools.values() if pool.name.lower() == wanted
    ]
    images = (pool.images.get(f"code-{match[1][:8]}") for pool in pools if match)
    return next(filter(None, images), None)


@judges(POINTERS, IMAGE_CONTENT, IMAGES_USED, POOLS)
def code_images(root: Root, terms: Terms) -> Iterator[Finding]:
    users: dict[str, list[Run]] = {}
    for leaf in root.leaves:
        image = image_of(leaf, root)
        if image:
            users.setdefault(image.path, []).append(leaf)
        if leaf.has_summary or leaf.phase != "run":  # an abandoned run has its one warning
            yield _pointer(leaf, image, terms)
    for pool in root.pools.values():
        yield POOLS.decides(
            pool.marked, pool.path, f"The pool {'has' if pool.marked else 'lacks'} its {POOL_MARKER} file."
        )
        for image in pool.images.values():
            used = tuple(users.get(image.path, ()))
            yield IMAGES_USED.decides(used, image.path, f"Leaves that name this image: {len(used)}.")
            yield _content(image, used or root.leaves, terms)


def _pointer(leaf: Run, image: CodeImage | None, terms: Terms) -> Finding:
    match, regime = _POINTER.fullmatch(leaf.code_image or ""), terms.regime(leaf.date)
    if leaf.code_image is None:
        return POINTERS.breach(
            regime, leaf.path, leaf.lacking(f"The leaf has no {POINTER} to say which code ran")
        )
    if match is None:
        return POINTERS.fails(leaf.path, f"{POINTER} does not hold md5-tree-v2: and 32 hexadecimal digits.")
    if image is None:
        return POINTERS.breach(
            regime, leaf.path, f"No pool holds code-{match[1][:8]}, the code that the leaf names."
        )
    if image.recorded not in (None, match[1]):
        return POINTERS.fails(
            leaf.path, f"The leaf names the hash {match[1]}, but {image.name} records {image.recorded}."
        )
    return POINTERS.passes(leaf.path, f"The leaf's code is {image.path}.", code_image=image.path)


def _content(image: CodeImage, users: tuple[Run, ...], terms: Terms) -> Finding:
    if image.problem or not image.recorded:
        return IMAGE_CONTENT.fails(image.path, image.problem or f"{HASH_FILE} holds no hash.")
    if image.name != f"code-{image.recorded[:8]}":
        return IMAGE_CONTENT.fails(
            image.path, f"The folder's name does not match its recorded hash, {image.recorded}."
        )
    if image.measured == image.recorded:
        return IMAGE_CONTENT.passes(image.path, f"The content has the recorded hash, {image.recorded}.")
    # MLCommons removed one file from every image of the round before it published them, so none matches.
    return IMAGE_CONTENT.breach(
        terms.regime(latest(users)),
        image.path,
        f"The content has the hash {image.measured}, and not the recorded {image.recorded}, so it is not all"
        " of the code that ran.",
        "Restore the image from the results folder that the tool wrote.",
    )


@judges(POOLS)
def loose_code(submitter: Submitter, terms: Terms) -> Iterator[Finding]:
    if "code" in submitter.folder.folders:
        message = "The submitter has a plain code/ folder."
        yield POOLS.fails(
            submitter.folder.path, message, "Code belongs in code-images/, where the tool puts it."
        )


@judges(STAMP, KNOWN_EDITION, CHECKED_EDITION, KNOWN_DLIO)
def stamp(leaf: Run, terms: Terms) -> Iterator[Finding]:
    """Tools of the round wrote no stamp, so one that is absent and was never declared is no finding."""
    found = leaf.provenance
    if found is None:
        if "provenance.json" in leaf.folder.files or (leaf.metadata and leaf.metadata.declares_provenance):
            yield STAMP.fails(leaf.path, leaf.lacking("The leaf's provenance.json is missing or broken"))
        return
    if found.schema != _STAMP_SCHEMA:
        yield STAMP.fails(
            leaf.path, f"provenance.json has the schema {found.schema!r}, not {_STAMP_SCHEMA!r}."
        )
    elif leaf.code_image and found.code_image != leaf.code_image:
        message = (
            f"provenance.json names the code {found.code_image}, and {POINTER} names {leaf.code_image:.80}."
        )
        yield STAMP.fails(leaf.path, message)
    else:
        yield STAMP.passes(leaf.path, "provenance.json agrees with the leaf.")
    yield from _declared_edition(leaf.path, "provenance.json", found.edition, terms)
    if found.dlio_commit and leaf.phase == "run":
        is_known = found.dlio_commit.startswith(_DLIO_COMMITS)
        message = (
            f"Edition 3.0 {'accepts' if is_known else 'does not list'} DLIO's commit {found.dlio_commit[:8]}."
        )
        yield (KNOWN_DLIO.passes if is_known else KNOWN_DLIO.warns)(leaf.path, message)


def _declared_edition(path: str, file: str, declared: str | None, terms: Terms) -> Iterator[Finding]:
    if declared in (None, "unknown"):
        return
    number = edition_number(declared or "")
    if number not in (FIRST_EDITION, *EDITIONS):
        yield KNOWN_EDITION.fails(
            path, f"{file} declares edition {number}, which this checker does not know."
        )
        return
    yield KNOWN_EDITION.passes(path, f"{file} declares edition {number}.")
    message = f"{file} declares edition {number}, and the rules of {terms.edition.name} were applied."
    yield CHECKED_EDITION.decides(number == terms.edition.name, path, message)


@judges(MANIFEST, KNOWN_EDITION, CHECKED_EDITION)
def manifest(submitter: Submitter, terms: Terms) -> Iterator[Finding]:
    found, path, depth = submitter.manifest, submitter.folder.path, len(submitter.folder.parts)
    if found is None:
        return
    if found.problem:
        yield MANIFEST.fails(path, found.problem)
        return
    held = {shown(leaf.folder.parts[depth:]) for leaf in submitter.leaves}
    stamped = {
        leaf.provenance.edition for leaf in submitter.leaves if leaf.provenance and leaf.provenance.edition
    }
    faults = {
        "does not list": held - found.leaves,
        "lists leaves that are not there:": found.leaves - held,
        f"declares edition {found.edition}, but leaves are stamped": stamped - {found.edition},
    }
    if said := [f"{phrase} {listed(sorted(names), 3)}" for phrase, names in faults.items() if names]:
        yield MANIFEST.fails(
            path, f"submission.yaml {', and '.join(said)}.", "Run `mlpstorage reports reportgen` again."
        )
    else:
        yield MANIFEST.passes(path, f"submission.yaml lists all {len(held):,} leaves.")
    yield from _declared_edition(path, "submission.yaml", found.edition, terms)


@judges(PUBLIC_IDS)
def public_ids(submitter: Submitter, terms: Terms) -> Iterator[Finding]:
    ids, path = submitter.public_ids, submitter.folder.path
    if ids is None:
        return
    if ids.problem:
        yield PUBLIC_IDS.fails(path, ids.problem)
    elif odd := sorted(ids.overall ^ ids.of_workloads):
        message = (
            f"results/results.json and the workloads' results.json files do not both have {listed(odd)}."
        )
        yield PUBLIC_IDS.fails(path, message, "Run `mlpstorage reports reportgen` again.")
    else:
        yield PUBLIC_IDS.passes(path, f"The tables agree on their {len(ids.overall):,} Public IDs.")
