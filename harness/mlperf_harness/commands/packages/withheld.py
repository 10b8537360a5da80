"""Decide which outputs a package carries only as digests, and find copies of private data in the rest."""

import hashlib
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mlperf_harness.commands.packages.contents import at_hand, is_private, lineage
from mlperf_harness.commands.packages.search import BLOCK, any_of, literal, parts, search
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.workspace import UNTIMED
from mlperf_harness.host.console import say
from mlperf_harness.registry.load import Registry
from mlperf_harness.results.run import Run
from mlperf_harness.results.states import handed_on
from mlperf_harness.trust.runs import matching
from mlperf_harness.trust.stages import undeclared_name

_EMPTY = hashlib.sha256().hexdigest()
_MOST_FILES, _MOST_PARTS, _MOST_PASSAGES = 200, 20, 2000
"""How much of each private dataset is sampled."""
_SHORTEST, _LONGEST, _FEWEST_DISTINCT = 16, 64, 8
"""The bytes of a passage. One that is shorter or more uniform could occur anywhere by chance."""
_MOST_WORDS, _FEWEST_LETTERS = 16, 12
_PUNCTUATION = rb"\\[tnr]|[^0-9A-Za-z\x80-\xff]"
_GAP = rb"(?:" + _PUNCTUATION + rb"""|[A-Za-z][\w.]*["']?[:=(])+"""
"""What may stand between the words of a printed row: punctuation, and labels such as `'age':` or `float64(`."""
_BOILERPLATE = re.compile(r"(?i)(^|/)(readme|licen[cs]e|notice|copying)[^/]*$")
_AUTHORS_OWN = re.compile(r"(recipe/upstream/)*(recipe/code|outputs|logs)/")


class WithheldOutput(Model):
    run: str
    file: str
    """Its path in the run's folder, such as `outputs/model.pt`."""
    sha256: str
    reason: str
    needed: bool = False
    """Whether it is a checkpoint that a rerun starts from."""


def describe_withheld(withheld: Sequence[WithheldOutput]) -> Iterator[str]:
    """A sentence for each reason. It names the first files, and counts the rest."""
    groups: dict[tuple[str, bool], dict[str, None]] = {}
    for output in withheld:
        groups.setdefault((output.reason, output.needed), {})[output.file] = None
    for (reason, is_needed), files in groups.items():
        more = f" and {len(files) - 10:,} more" if len(files) > 10 else ""
        need = " A rerun starts from it, so a reviewer must ask the author for it." if is_needed else ""
        yield f"{', '.join(islice(files, 10))}{more}: {reason}.{need}"


@dataclass
class PrivateData:
    """What a copy of the runs' private data is known by."""

    digests: dict[str, str] = field(default_factory=dict)
    """The dataset's id for each digest."""
    passages: dict[str, set[bytes]] = field(default_factory=dict)
    """For each dataset's id, the patterns of the passages that were sampled."""


def private_data(runs: Sequence[Run], registry: Registry) -> PrivateData:
    users = {item: user for run in runs for _, user in lineage(run) for item in user.recipe.inputs}
    known = PrivateData()
    for item in filter(is_private, users):
        # Among thousands of tiny files, such as labels, one would equal some output by chance.
        least = _SHORTEST if len(item.files) > 10 else 4
        files = [file for file in item.files if file.bytes >= least and not _BOILERPLATE.search(file.name)]
        known.digests |= dict.fromkeys((file.sha256 for file in files), item.id)
        sampled = files[:: -(-len(files) // _MOST_FILES) or 1]
        paths = at_hand(sampled, users[item], registry)
        if item.folder:
            paths = dict(islice(paths.items(), 0, None, -(-len(paths) // _MOST_FILES) or 1))
            paths = {name: path for name, path in paths.items() if not _BOILERPLATE.search(name)}
            known.digests |= dict.fromkeys(_copied_from(item.id, runs), item.id)
        if len(paths) < len(sampled):
            say(f"{item.id} is not on this machine, so only whole copies of its files can be recognised.")
        for starts in (list(_starts(name, path)) for name, path in paths.items()):
            count = max(2, _MOST_PASSAGES // len(paths) // len(starts))
            for name, start in starts:
                if least <= len(start) < BLOCK:
                    known.digests[hashlib.sha256(start).hexdigest()] = item.id
                as_pattern = literal if _is_binary(start) else _by_words
                for passage in _passages(name, start, count):
                    known.passages.setdefault(item.id, set()).add(as_pattern(passage))
    return known


def _copied_from(dataset: str, runs: Sequence[Run]) -> Iterator[str]:
    """The digests of an unlisted folder's files that the runs found among their own."""
    for record in (record for run in runs for _, user in lineage(run) for record in user.report.datasets):
        for file in record.copies if record.id == dataset else ():
            if file.bytes >= _SHORTEST and not _BOILERPLATE.search(file.name):
                yield file.sha256


def _starts(name: str, path: Path) -> Iterator[tuple[str, bytes]]:
    """The first block of a data file, and of what it unpacks to."""
    for part, blocks in islice(parts(name, path), _MOST_PARTS):
        if not _BOILERPLATE.search(part):
            yield part, next(blocks, b"")


def _is_binary(data: bytes) -> bool:
    return b"\0" in data[:1024]


def _by_words(passage: bytes) -> bytes:
    """A pattern for a passage's words and numbers. If they alone could occur by chance, it is for the exact text."""
    words = list(filter(None, re.split(_PUNCTUATION, passage)))[:_MOST_WORDS]
    letters = b"".join(words)
    if len(letters) < _FEWEST_LETTERS or len(set(letters)) < _FEWEST_DISTINCT - 2:
        return literal(passage)
    return _GAP.join(map(literal, words))


def _passages(name: str, data: bytes, count: int) -> Iterator[bytes]:
    """The starts of the first lines, and of lines spread over the rest. Headers, which files share, are passed over."""
    first = 0
    if _is_binary(data):
        first = min(1024, len(data) // 2)
    elif re.search(r"(?i)\.[ct]sv(\.gz)?$", name):
        first = data.find(b"\n") + 1
    step = (len(data) - first) // count
    for number in range(count):
        line = data[first : first + _LONGEST]
        end = line.find(b"\n", _SHORTEST + 4)  # a short line is taken together with the next
        passage = (line[:end] if end > 0 else line).strip()
        if len(passage) >= _SHORTEST and len(set(passage)) >= _FEWEST_DISTINCT:
            yield passage
        onward = first + (step if number >= min(5, count // 2) else 0)
        first = data.find(b"\n", onward) + 1 or onward + _LONGEST
        if first >= len(data):
            return


@dataclass(frozen=True)
class _Output:
    run: str
    file: str
    sha256: str
    is_needed: bool
    is_absent: bool
    is_asked: bool
    """Whether a pattern of `withhold` matches it."""
    unnamed_after: str
    """The private dataset that its run used, if nothing names this output."""


def choose_withheld(
    runs: Mapping[str, Run], patterns: Sequence[str], private: PrivateData
) -> list[WithheldOutput]:
    """Choose the outputs that a package carries only as digests.

    Files with equal bytes are treated alike, so that nothing is called withheld while a copy of it is carried.
    """
    wanted = _checked_patterns(runs.values(), patterns)
    outputs = [output for name, run in runs.items() for output in _outputs(name, run, wanted)]
    unwanted = {output.sha256 for output in outputs if output.is_asked} - {_EMPTY}
    unnamed = {(output.run, output.file) for output in outputs if output.unnamed_after or output.is_absent}
    carried = {
        sha256
        for name, run in runs.items()
        for file, sha256 in run.sealed.files.items()
        if (name, file) not in unnamed
    }

    # A program often saves what it downloads, and nobody has said that this may be passed on.
    kept_back = (
        item for run in runs.values() for item in run.recipe.inputs if not item.dossier.may_redistribute
    )
    downloads = {pin.sha256 for item in kept_back for pin in item.downloads if pin.bytes}

    def reason(output: _Output) -> str:
        if output.is_absent:
            return "the package that this run came from had only its digest"
        if output.is_asked:
            return "the author chose to withhold it"
        if output.sha256 in private.digests:
            return f"it is a copy of the dataset {private.digests[output.sha256]}"
        if output.sha256 in downloads:
            return "it is a copy of a download that is not declared redistributable"
        if output.sha256 in unwanted:
            return "it is a copy of an output that the author chose to withhold"
        if output.unnamed_after and output.sha256 not in carried:
            return f"the run used the dataset {output.unnamed_after}, and nothing names this output"
        return ""

    return [
        WithheldOutput(
            run=output.run, file=output.file, sha256=output.sha256, reason=why, needed=output.is_needed
        )
        for output in outputs
        if (why := reason(output))
    ]


def states_apart(runs: Mapping[str, Run], withheld: Sequence[WithheldOutput]) -> list[WithheldOutput]:
    """The files of segments' states that `--states` takes out of a package. What is withheld goes nowhere."""
    hidden = {(output.run, output.file) for output in withheld}
    reason = "it is a segment's state, which `reproduce --states` takes from the author's folder or address"
    return [
        WithheldOutput(run=name, file=f"outputs/{file}", sha256=sha256, reason=reason)
        for name, run in runs.items()
        for file, sha256 in handed_on(run).items()
        if (name, f"outputs/{file}") not in hidden
    ]


def _checked_patterns(runs: Collection[Run], patterns: Sequence[str]) -> list[str]:
    """The patterns of `--withhold`, which may start with `outputs/`. A mistyped one would let its file through."""
    wanted: list[str] = []
    for pattern in (pattern.removeprefix("./").rstrip("/") for pattern in patterns):
        forms = [pattern, pattern.removeprefix("outputs/")]
        if not any(_named_by(user, forms) for run in runs for _, user in lineage(run)):
            raise InputError(
                f"--withhold {pattern} matches no output.", "Give a name or wildcard below a run's outputs/."
            )
        wanted += forms
    # A workload's own pattern is no error, since it may be meant for the outputs of another profile.
    idle = {pattern for run in runs for pattern in run.recipe.withhold if not _named_by(run, [pattern])}
    for pattern in sorted(idle):
        say(f"The workload's `withhold` names {pattern}, which matches no output of its run.")
    return wanted


def _named_by(run: Run, patterns: Sequence[str]) -> set[str]:
    """The outputs that these patterns name. One that a stage did not declare also has the path that it wrote."""
    found = set(matching(run.outputs, patterns))
    for step in run.report.steps:
        aside = undeclared_name(step.name, "")
        written = {name.removeprefix(aside): name for name in step.stage.undeclared} if step.stage else {}
        found.update(matching(written, patterns).values())
    return found


def _outputs(name: str, run: Run, patterns: Sequence[str]) -> Iterator[_Output]:
    """Those of a run and of the runs that its checkpoint comes from."""
    chain = list(lineage(run))
    checkpoint: Collection[str] = ()
    for depth, (prefix, user) in enumerate(chain):
        recipe, outputs, absent = user.recipe, user.outputs, user.withheld
        private = [
            item.id for _, source in chain[depth:] for item in source.recipe.inputs if is_private(item)
        ]
        scored = [
            file for metric in recipe.metrics.values() for file in (metric.file, metric.against) if file
        ]
        named = {*matching(outputs, [*scored, *recipe.deterministic]), *checkpoint}
        asked = _named_by(user, [*patterns, *recipe.withhold])
        for output, sha256 in outputs.items():
            yield _Output(
                run=name,
                file=f"{prefix}outputs/{output}",
                sha256=sha256,
                is_needed=output in checkpoint,
                is_absent=output in absent,
                is_asked=output in asked or output.removeprefix(f"{UNTIMED}/") in asked,
                unnamed_after=private[0] if private and output not in named else "",
            )
        checkpoint = recipe.checkpoint.files if recipe.checkpoint else ()


@dataclass(frozen=True)
class CarriedFile:
    name: str
    """Its path in its run's folder."""
    path: Path
    sha256: str


def find_copies(
    files: Sequence[CarriedFile],
    private: PrivateData,
    withheld: Sequence[WithheldOutput],
    accepted: Collection[str],
) -> dict[str, list[str]]:
    """The carried files that hold something which the package says it leaves out, by the name of that thing.

    Raises CheckError unless all of them are among `accepted`.
    """
    whole = {output.sha256: output.file for output in withheld if output.sha256 != _EMPTY} | private.digests
    patterns = {dataset: any_of(sorted(passages)) for dataset, passages in private.passages.items()}
    copies: dict[str, list[str]] = {}
    refused: dict[str, str] = {}
    for file in (file for file in files if _AUTHORS_OWN.match(file.name)):
        passages = (
            (dataset, f"{hit.place} holds a passage of")
            for dataset, pattern in patterns.items()
            for hit in search(file.name, file.path, pattern)
        )
        if file.sha256 in whole:
            source, found = whole[file.sha256], f"{file.name} is a copy of"
        elif passage := next(passages, None):
            source, found = passage
        else:
            continue
        copies.setdefault(source, []).append(file.name)
        if file.name not in accepted:
            refused[file.name] = f"{found} {source}"
    if refused:
        raise CheckError(
            "\n  ".join(["The package would hold what it is to leave out:", *islice(refused.values(), 20)]),
            "Leave an output out with --withhold. For code or a log, remove the copy and run the workload again."
            f" If it may be passed on, accept that one file: --accept-copy {shlex.quote(next(iter(refused)))}",
        )
    return copies
