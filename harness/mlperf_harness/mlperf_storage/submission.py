"""Read the levels above the workloads: systems and their descriptions, submitters, and code images."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.yamlfile import read_yaml
from mlperf_harness.mlperf_storage.editions import Edition
from mlperf_harness.mlperf_storage.folders import Listing, scan
from mlperf_harness.mlperf_storage.load import Reader, as_mapping, json_document
from mlperf_harness.mlperf_storage.model import (
    DIVISIONS,
    HASH_FILE,
    POOL_MARKER,
    CodeImage,
    Description,
    Folder,
    Manifest,
    Parts,
    Pool,
    PublicIds,
    Results,
    Root,
    Run,
    Submission,
    Submitter,
    System,
    shown,
)
from mlperf_harness.mlperf_storage.values import at, items, text, word

SHARED_POOL, HASH_ALGORITHM = "code-images", "md5-tree-v2"
_IMAGE_NAME = re.compile(r"code-[0-9a-f]{8}")
_HASH_KEYS = ("hash", "algorithm", "captured_at", "mlpstorage_version", "git_sha")
# The tool leaves these out when it captures an image, so they appear only if someone has used the image since.
_UNHASHED_AT_TOP = frozenset(
    {
        ".git",
        ".idea",
        ".vscode",
        ".venv",
        ".tox",
        ".pytest_cache",
        "node_modules",
        "build",
        "dist",
        "test",
        "tests",
        "__pycache__",
    }
)
_UNHASHED_FILES = re.compile(r".*\.py[co]|\.DS_Store|Thumbs\.db|\.code-hash\.json", re.DOTALL)


def read_submission(listing: Listing, results: Results, edition: Edition, *, with_images: bool) -> Submission:
    if not edition.phases:
        return Submission()
    held: dict[Parts, list[Run]] = defaultdict(list)
    for leaf in results.leaves:
        for depth in range(len(leaf.folder.parts)):
            held[leaf.folder.parts[:depth]].append(leaf)
    folders = [
        *(leaf.folder for leaf in results.leaves),
        *(each.folder for each in results.workloads.values()),
    ]
    systems = {
        found
        for parent in {f.parts[:-1]: f.parts for f in folders}.values()
        if (found := listing.system(parent)) is not None
    }
    submitters = {parts[:-2] for parts in systems if len(parts) >= 2}
    roots: set[Parts] = set()
    if edition.has_checker:
        # Its rules also speak of folders that hold no runs.
        divisions = {p[:-1] for p in submitters if p and listing.names(p)[-2] in DIVISIONS}
        roots = {parts[:-1] for parts in divisions if parts}
        divisions |= {each.parts for parts in roots for each in _divisions(listing, listing.folders[parts])}
        submitters |= {
            each.parts for p in divisions for each in listing.children(listing.folders[p]).values()
        }
        for parts in submitters:
            if filed := listing.child(listing.folders[parts], "results"):
                systems |= {each.parts for each in listing.children(filed).values()}
    return Submission(
        roots=tuple(_root(listing, listing.folders[p], held[p], with_images) for p in sorted(roots)),
        submitters=tuple(
            _submitter(listing, listing.folders[p], held[p])
            for p in sorted(submitters)
            if edition.has_checker
        ),
        systems={shown(p): _system(listing, listing.folders[p], held[p], edition) for p in sorted(systems)},
    )


def _name(listing: Listing, folder: Folder) -> str:
    return (listing.root.name, *folder.parts)[-1]


def _divisions(listing: Listing, root: Folder) -> tuple[Folder, ...]:
    return tuple(filter(None, (listing.child(root, name) for name in DIVISIONS)))


def _system(listing: Listing, folder: Folder, leaves: list[Run], edition: Edition) -> System:
    name = _name(listing, folder)
    files: Mapping[str, str] | None = None
    description = None
    if len(folder.parts) >= 2:
        described = listing.child(listing.folders[folder.parts[:-2]], "systems")
        files = described.files if described else {}
        if described and edition.has_checker and (file := files.get(f"{name.lower()}.yaml")):
            reader = Reader(listing, described)
            description = reader.read(_description, file) or Description(errors=tuple(reader.broken))
    return System(shown((name,)), folder, listing.children(folder), tuple(leaves), files, description)


def _description(path: Path) -> Description:
    from mlperf_harness.mlperf_storage.description import description_of, is_text

    return description_of(read_yaml(path, is_text))


def _submitter(listing: Listing, folder: Folder, leaves: list[Run]) -> Submitter:
    results = listing.child(folder, "results")
    reader = Reader(listing, folder)
    manifest = reader.read(_manifest, folder.files.get("submission.yaml"))
    return Submitter(
        name=shown((_name(listing, folder),)),
        folder=folder,
        results=results,
        systems=listing.child(folder, "systems"),
        leaves=tuple(leaves),
        manifest=Manifest(problem=reader.broken[0]) if reader.broken else manifest,
        public_ids=_public_ids(listing, results) if results and "results.json" in results.files else None,
    )


def _manifest(path: Path) -> Manifest:
    document = as_mapping(read_yaml(path, lambda location: location == ("rules_edition",)).value)
    leaves = (text(at(entry, "leaf")) for entry in items(document.get("runs")))
    return Manifest(edition=word(document.get("rules_edition")), leaves=frozenset(filter(None, leaves)))


def _public_ids(listing: Listing, results: Folder) -> PublicIds:
    reader = Reader(listing, results)
    overall, *others = (
        reader.read(_ids, each.files["results.json"], each) or frozenset()
        for each in listing.below(results)
        if "results.json" in each.files
    )
    return PublicIds(overall, frozenset().union(*others), next(iter(reader.broken), None))


def _ids(path: Path) -> frozenset[str]:
    rows = json_document(path)
    if not isinstance(rows, list):
        raise InputError(f"{path} does not hold a list of rows.")
    return frozenset(filter(None, (text(at(row, "Public ID")) for row in rows)))


def _root(listing: Listing, folder: Folder, leaves: list[Run], with_images: bool) -> Root:
    pools = {}
    for name in folder.children:
        try:
            holder, _ = scan(listing.root, (*folder.parts, name))
        except OSError:
            continue  # the listing has reported it
        images = [child for child in holder.children if _IMAGE_NAME.fullmatch(child)]
        marked = POOL_MARKER in holder.files
        if name.lower() not in DIVISIONS and (marked or images or name == SHARED_POOL):
            found = {image: _image(listing, holder, image, with_images) for image in images}
            pools[name] = Pool(holder.path, shown((name,)), marked, found)
    return Root(folder, _divisions(listing, folder), pools, tuple(leaves))


def _image(listing: Listing, pool: Folder, name: str, with_content: bool) -> CodeImage:
    folder = Folder((*pool.parts, name), {}, {}, ())
    reader = Reader(listing, folder)
    recorded = reader.read(_recorded_hash, HASH_FILE)
    measured = (
        reader.read(lambda path: tree_hash(path.parent), HASH_FILE) if recorded and with_content else None
    )
    return CodeImage(folder.path, name, recorded, measured, next(iter(reader.broken), None))


def _recorded_hash(path: Path) -> str:
    document = as_mapping(json_document(path))
    if missing := [key for key in _HASH_KEYS if key not in document]:
        raise InputError(f"{path} lacks {', '.join(missing)}.")
    if document["algorithm"] != HASH_ALGORITHM or not re.fullmatch("[0-9a-f]{32}", str(document["hash"])):
        raise InputError(f"{path} does not hold an {HASH_ALGORITHM} hash of 32 digits.")
    return str(document["hash"])


def tree_hash(root: Path) -> str:
    """MLCommons' `md5-tree-v2`: one MD5 over each file's relative path and content, in the paths' byte order."""
    digest = hashlib.md5(usedforsecurity=False)
    try:
        for name in sorted(map(os.fsencode, _hashed_files(root))):
            digest.update(name)
            with (root / os.fsdecode(name)).open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
    except OSError as error:
        raise InputError(f"A file of the image cannot be read: {error.strerror}.") from error
    return digest.hexdigest()


def _hashed_files(root: Path) -> Iterator[str]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if name not in _UNHASHED_AT_TOP and not name.endswith(".egg-info"):
                        pending.append(f"{name}/")
                elif entry.is_file(follow_symlinks=False) and not _UNHASHED_FILES.fullmatch(entry.name):
                    yield name
