"""The finished instances that `run` need not execute again: those in its output folder that its own key signed.

They are in earlier run folders, or in `unfinished/stages/`, where each instance is signed as soon as it ends and
stays until a run folder holds it. Nothing there is believed but what that key signed, and each file is hashed as it is
taken.
"""

import hashlib
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mlperf_harness.containers.outputs import link_or_copy
from mlperf_harness.formats import limits
from mlperf_harness.formats.base import M, parse_model, value_digest
from mlperf_harness.formats.errors import CheckError, HarnessError
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import Observation, Report, StageRecord
from mlperf_harness.formats.stages import Instance, state_folder
from mlperf_harness.formats.statement import ENVELOPE, RESULTS_MARKER, UNFINISHED, Kind
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_bytes
from mlperf_harness.host.hashing import copy_file, sha256_file
from mlperf_harness.host.scratch import remove_tree, scratch
from mlperf_harness.results.output_dir import flush_folder, publish
from mlperf_harness.results.signed_folder import seal_folder
from mlperf_harness.trust.runs import matching
from mlperf_harness.trust.signatures import PrivateKey, open_envelope
from mlperf_harness.trust.stages import Chain, undeclared_name

LOGS = ("stdout.log", "stderr.log", "events.jsonl")
_OBSERVATION = "observation.json"
_LARGE = 16 * limits.MIB


@dataclass(frozen=True)
class _Finished:
    """An instance in a signed folder."""

    folder: Path
    signed: Mapping[str, str]
    seen: Observation

    @property
    def record(self) -> StageRecord:
        assert self.seen.steps[0].stage
        return self.seen.steps[0].stage

    @property
    def written(self) -> dict[str, str]:
        """Each file's name among the folder's outputs, by the name under which the instance wrote it."""
        aside = undeclared_name(self.seen.steps[0].name, "")
        state = state_folder(self.seen.steps[0].name)
        return {name.removeprefix(state): name for name in self.record.outputs} | {
            n.removeprefix(aside): n for n in self.record.undeclared
        }


class StageStore:
    def __init__(
        self,
        output_dir: Path,
        key: PrivateKey,
        recipe: Recipe,
        platform: Platform | None,
        *,
        reuses: bool = True,
        attempt: str = "",
    ) -> None:
        """`platform` is where the instances would run now, if that is known.

        Unless it `reuses`, it keeps instances and gives none back. Those that are kept under the name of an
        `attempt` are given back under that name, and under no other.
        """
        self._attempt, self._resumes = attempt, reuses or bool(attempt)
        self._folder, self._key, self._platform = output_dir / UNFINISHED / "stages", key, platform
        self._runs = sorted(output_dir.glob(f"{recipe.workload}-*/"), reverse=True) if reuses else []
        self._mentioned, self._finished = cache(_mentioned_digests), cache(self._read_run)

    def restore(self, chain: Chain, instance: Instance, outputs: Path, logs: Path) -> Observation | None:
        """Copy all that an equal instance wrote, and return its record. None if there is no intact one."""
        for earlier in self._usable(chain, instance):
            try:
                written = {
                    name: _take(earlier, f"outputs/{at}", outputs / name)
                    for name, at in earlier.written.items()
                }
                for log in (f"{instance.name}.{kind}" for kind in LOGS):
                    _take(earlier, f"logs/{log}", logs / log, may_link=False)
            except CheckError as error:
                say(f"{instance.name} is not reused from {earlier.folder}: {error.message}")
                remove_tree(outputs)
                outputs.mkdir()
                continue
            record = earlier.record.replace(outputs=dict(sorted(written.items())), undeclared={}, reused=True)
            return earlier.seen.replace(steps=(earlier.seen.steps[0].replace(stage=record),))
        return None

    def at_hand(self, chain: Chain) -> set[str]:
        """The instances that a run would reuse without executing any, if their files are intact."""
        found: set[str] = set()
        for instance in chain.to_run:
            is_ready = all(map(found.issuperset, instance.needs))
            if is_ready and (earlier := next(self._usable(chain, instance), None)):
                written = {
                    name: earlier.signed.get(f"outputs/{at}", "") for name, at in earlier.written.items()
                }
                declared = matching(written, instance.declared())
                chain.record(instance.name, {instance.stored(n): sha256 for n, sha256 in declared.items()})
                found.add(instance.name)
        return found

    def _usable(self, chain: Chain, instance: Instance) -> Iterator[_Finished]:
        candidates = self._candidates(chain.digest(instance))
        return (one for one in candidates if chain.may_reuse(instance, one.record, self._platform))

    def _candidates(self, digest: str) -> Iterator[_Finished]:
        """Older run folders are opened only when the newer ones do not have it."""
        if self._resumes and (opened := self._open(self._place(digest), "stage", Observation, _OBSERVATION)):
            yield _Finished(self._place(digest), *opened)
        for folder in self._runs:
            if digest in self._mentioned(folder):
                yield from self._finished(folder).get(digest, ())

    def _read_run(self, folder: Path) -> dict[str, list[_Finished]]:
        """A run's instances by their digests, if our own key signed it."""
        found: dict[str, list[_Finished]] = {}
        if run := self._open(folder, "run", Report, "report.json"):
            for earlier in _instances(folder, *run):
                found.setdefault(earlier.record.digest, []).append(earlier)
        return found

    def _open(self, folder: Path, kind: Kind, model: type[M], name: str) -> tuple[dict[str, str], M] | None:
        """The signed files' digests and one document of a folder, if our own key signed them."""
        with suppress(HarnessError):
            signed = open_envelope(read_bytes(folder / ENVELOPE, limits.JSON_BYTES), self._key.public_key())
            files, data = signed.files, read_bytes(folder / name, limits.JSON_BYTES)
            if signed.kind == kind and hashlib.sha256(data).hexdigest() == files.get(name):
                return files, parse_model(model, data, name)
        return None

    def _place(self, digest: str) -> Path:
        name = value_digest([self._attempt, digest]) if self._attempt else digest
        return self._folder / name.removeprefix("sha256:")

    def keep(self, seen: Observation, outputs: Path, logs: Path) -> None:
        """Sign a finished instance, so that it outlasts whatever happens to the rest of its run."""
        step = seen.steps[0]
        assert step.stage
        try:
            with scratch(self._folder) as work:
                (self._folder.parent / RESULTS_MARKER).touch()  # so that it is never sealed as code
                for name in step.stage.outputs:
                    link_or_copy(outputs / name, work / "draft/outputs" / name)
                for log in (f"{step.name}.{kind}" for kind in LOGS):
                    link_or_copy(logs / log, work / "draft/logs" / log)
                (work / "draft" / _OBSERVATION).write_bytes(seen.to_json())
                seal_folder(work / "draft", "stage", self._key, {"instance": step.name})
                remove_tree(self._place(step.stage.digest))
                publish(work / "draft", self._place(step.stage.digest))
                for folder in self._folder.parents[:2]:  # which may be new too
                    flush_folder(folder)
        except OSError as error:  # the run itself can go on
            say(f"{step.name} cannot be kept for a later run in {self._folder}: {error.strerror}.")

    def release(self, report: Report) -> None:
        """Remove the instances that a published run folder now holds."""
        with suppress(OSError):
            for record in filter(None, (step.stage for step in report.steps)):
                remove_tree(self._place(record.digest))
            self._folder.rmdir()
            if [path.name for path in self._folder.parent.iterdir()] == [RESULTS_MARKER]:
                shutil.rmtree(self._folder.parent)


def _mentioned_digests(folder: Path) -> set[str]:
    """Every digest in a run's report, unchecked. It says only whether the folder is worth opening."""
    try:
        report = read_bytes(folder / "report.json", limits.JSON_BYTES)
    except HarnessError:
        return set()
    return set(re.findall(r"sha256:[0-9a-f]{64}", report.decode(errors="replace")))


def _instances(folder: Path, signed: Mapping[str, str], report: Report) -> Iterator[_Finished]:
    hosts = {host.id: host for host in report.machine.hosts}
    for step in report.steps:
        if step.stage:
            seen = Observation(
                started=report.started,
                host=hosts[step.host],
                engine=report.engine,
                image=step.stage.image,
                steps=(step,),
                datasets=report.datasets,
            )
            yield _Finished(folder, signed, seen)


def _take(earlier: _Finished, name: str, target: Path, *, may_link: bool = True) -> str:
    """Copy a signed file and return its SHA-256. Raises CheckError unless the copy is what was signed."""
    source = earlier.folder / name
    if source.is_symlink() or not source.is_file():
        raise CheckError(f"{name} is missing.")
    target.unlink(missing_ok=True)
    if may_link and source.stat().st_size > _LARGE:
        # Each new plot would otherwise cost another copy of the weights. Read-only, since runs now share it.
        link_or_copy(source, target)
        target.chmod(0o444)
        found = sha256_file(target)
    else:
        found = copy_file(source, target).sha256
    if found != earlier.signed.get(name):
        raise CheckError(f"{name} changed after it was signed.")
    return found
