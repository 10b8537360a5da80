"""Find the numbers that a run reports: in JSON, in CSV, and in what it prints on either stream."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlperf_harness.commands.sealing.labels import (
    HIGHER,
    LOWER,
    is_quality,
    is_rate,
    names_result,
    names_timing,
    words_of,
)
from mlperf_harness.commands.sealing.outputs import spelled
from mlperf_harness.commands.sealing.timings import Timings, read_document, read_table
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.run import Run
from mlperf_harness.results.scoring.judge import measure

_MOST = 20
_MOST_FILES = 200
_HELD_OUT = {"test", "testset", "val", "valid", "validation", "eval", "final", "best"}
_SETTINGS = set("epoch epochs step steps iter iteration seed lr fold index id threshold".split())  # noqa: SIM905
_METRICS_FILE = re.compile(r"(metric|result|score|eval|summary|stats|performance)[^/]*$", re.IGNORECASE)
_SETTINGS_FILE = re.compile(r"(config|args|param|option|setting|vocab|tokenizer)[^/]*$", re.IGNORECASE)
_PRINTED = re.compile(
    r"(?<![\w/@.-])(?P<label>(?:[A-Za-z][\w/@-]{0,30} ){0,2}[A-Za-z][\w/@^-]{0,30}(?: ?\([\w %]{1,20}\))?)"
    r"(?P<mark>['\"]? ?[:=]| +│|)(?P<gap> *)(?P<wrapper>(?:tensor|np\.float\d\d|Array)\(|)"
    r"(?P<number>-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?!\.?\d|[:-]\d)(?P<unit> ?(?:ms|s|secs?|seconds)\b|/\d+ \(\d+|)"
)


@dataclass(frozen=True)
class _Candidate:
    label: str
    metric: Metric


def find_metrics(run: Run, files: Collection[str], timings: Timings) -> tuple[dict[str, Metric], list[str]]:
    """The metrics that the real scorers can read from a run, the likeliest headline first.

    It also returns the labels of those whose value is NaN or infinite. `files` are the outputs to look in.
    """
    tables = [name for name in files if name.endswith((".json", ".jsonl", ".csv", ".tsv"))]
    tables = sorted(tables, key=lambda name: (not _METRICS_FILE.search(name), name))[:_MOST_FILES]
    written = [found for name in tables for found in _from_file(run.folder / "outputs" / name, name, timings)]
    printed = list(_from_logs(run.folder / "logs", timings.reads_clock))
    raw, metrics, lost = run.raw({}), dict[str, Metric](), []
    values: set[tuple[str, float]] = set()
    for candidate in sorted([*written, *printed], key=_rank):
        metric = candidate.metric
        if sum(other.kind == metric.kind for other in metrics.values()) >= (
            _MOST if metric.kind == "quality" else 3
        ):
            continue
        has_known = any(is_quality(name) for name in metrics)
        if metric.pattern and metric.kind == "quality" and has_known and not is_quality(candidate.label):
            continue  # beside real metrics, it is more likely a setting or a reading of the machine
        measured, name = measure("found", metric, raw), _identifier(candidate.label)
        if measured.value is None:
            lost += (
                [name] if re.search(r"(?i)\b(nan|inf)\b", measured.problem or "") and is_quality(name) else []
            )
        elif name and (name, measured.value) not in values and not (metric.pattern and name in metrics):
            values.add((name, measured.value))
            name = (
                _identifier(f"{metric.file and Path(metric.file).with_suffix('')} {name}")
                if name in metrics
                else name
            )
            metrics.setdefault(name, metric)
    return metrics, lost


def _rank(candidate: _Candidate) -> tuple[bool, ...]:
    words, metric = set(words_of(candidate.label)), candidate.metric
    return (
        metric.kind != "quality",
        not is_quality(candidate.label),
        metric.file is None,
        "train" in words,
        words.isdisjoint(_HELD_OUT),
        words.isdisjoint(HIGHER),
    )


def _identifier(label: str) -> str:
    return "_".join(words_of(label))[-60:].strip("_")


def _candidate(label: str, is_timing: bool, **source: Any) -> _Candidate:
    is_lower = not is_rate(label) if is_timing else not LOWER.isdisjoint(words_of(label))
    kind = "performance" if is_timing else "quality"
    return _Candidate(label, Metric(**source, kind=kind, better="lower" if is_lower else "higher"))


def _from_file(path: Path, name: str, timings: Timings) -> Iterator[_Candidate]:
    if _SETTINGS_FILE.search(name) and not _METRICS_FILE.search(name):
        return
    rows, file, timed = read_table(path), spelled(name), set(timings.names_in(path))
    keys = [(key, "json", dict[str, bool]()) for key in _number_keys(read_document(path))]
    for index, heading in enumerate(cell.strip() for cell in rows[0]) if rows[1:] else ():
        is_sparse = index >= len(rows[-1]) or not rows[-1][index].strip()
        keys.append((heading, "csv", {"sparse": True} if is_sparse else {}))
    takes_all = _METRICS_FILE.search(name)
    for key, scorer, options in keys:
        label = re.sub(r"(^|\.)-1\b", "", key) if scorer == "json" else key
        is_timing, words = not timed.isdisjoint([label, *label.split(".")]), words_of(label)
        is_wanted = bool(is_timing or is_quality(label) or takes_all)
        is_wanted &= bool(
            scorer == "json" or is_timing or _METRICS_FILE.search(name) or _is_history(rows[0], name)
        )
        if is_wanted and words and words[-1] not in _SETTINGS and "timestamp" not in words:
            yield _candidate(label, is_timing, scorer=scorer, file=file, key=key, options=options)


def _is_history(headings: list[str], name: str) -> bool:
    """Whether a table's last row means something, as it does not in a table of data with a column `score`."""
    return bool(
        re.search("log|history|progress|curve", name)
        or _SETTINGS & set(words_of(" ".join(headings))) - {"id"}
    )


def _number_keys(value: Any, prefix: str = "", depth: int = 0) -> Iterator[str]:
    """The dotted key of each number. Of a list, which is most often a history, only the last entry counts."""
    if type(value) in (int, float):
        yield from filter(None, [prefix[:-1]])
    elif isinstance(value, list) and value and depth < 5:
        yield from _number_keys(value[-1], f"{prefix}-1.", depth + 1)
    elif isinstance(value, dict) and depth < 5:
        for key, item in list(value.items())[:200]:
            yield from _number_keys(item, f"{prefix}{key}.", depth + 1)


def _from_logs(logs: Path, reads_clock: bool) -> Iterator[_Candidate]:
    """For each label that comes before a number, a pattern that finds its last value. Later lines come first."""
    last: dict[str, re.Match[str]] = {}
    for stream in ("stderr", "stdout"):
        text = b"".join(log.read_bytes()[-MIB:] for log in sorted(logs.glob(f"*.{stream}.log"))).decode(
            errors="replace"
        )
        lines = [
            line
            for line in text.splitlines()
            if not re.search(r"Warning\b|^[IWE]\d{4} |^\{'|^Namespace|%\||━━", line)
        ]
        for match in _PRINTED.finditer("\n".join(lines)):
            # Libraries chatter on standard error, so only a well-known name counts there.
            if (match["mark"] or match["gap"]) and (stream == "stdout" or is_quality(match["label"])):
                last.pop(match["label"], None)
                last[match["label"]] = match
    for label, match in reversed(last.items()):
        words, is_fraction = words_of(label), not match["number"].lstrip("-").isdecimal()
        is_timing = names_timing(label, reads_clock=reads_clock)
        is_timing |= bool(re.match(r" ?[ms]", match["unit"])) and not names_result(label)
        # A whole number in a drawn table is more likely a count, as in a model's summary.
        is_named = is_quality(" ".join(words[-2:])) and bool(match["mark"].strip(" │") or is_fraction)
        if words[-1] in _SETTINGS or not (is_timing or is_named or (match["mark"] and is_fraction)):
            continue
        # `loss` must not find the value of `test loss`.
        start = "(?<![A-Za-z] )" if any(other.endswith(f" {label}") for other in last) else ""
        start += (
            r"(?<![\w/@.-])"
            if any(re.search(rf"[\w/@.-]{re.escape(label)}$", other) for other in last)
            else ""
        )
        mark = " +│" if "│" in match["mark"] else _literal(match["mark"])
        gap = r"\s+" if match["gap"] else ""  # a line may wrap there when a timing before it is longer
        before = f"{start}{_literal(label)}{mark}{gap}{_literal(match['wrapper'])}"
        if match["unit"].startswith("/"):  # as in `Accuracy: 9801/10000 (98%)`
            label += " count"
        yield _candidate(label, is_timing, scorer="stdout", pattern=rf"{before}(-?\d+\.?\d*(?:e[-+]?\d+)?)")


def _literal(text: str) -> str:
    return re.sub(r"[.()^]", r"\\\g<0>", text)
