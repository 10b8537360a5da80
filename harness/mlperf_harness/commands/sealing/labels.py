"""Read the name of a key, a column, a file or a printed number: whether it speaks of a result or of a timing."""

import re

HIGHER = set(
    """accuracy acc top1 top5 f1 auc auroc roc auprc precision prec recall r2 score bleu rouge iou miou dice map ndcg
    mrr psnr ssim reward return kappa mcc elbo likelihood correlation corr sensitivity specificity""".split()  # noqa: SIM905
)
LOWER = set("loss cost error err mse rmse mae mape nll ppl perplexity wer fid bpc".split())  # noqa: SIM905
_QUALITY = re.compile(rf"\b({'|'.join(sorted(HIGHER | LOWER))})\b")
_TIMING = re.compile(
    r"\b(elapsed|runtimes?|wall(time|clock)?|took|timings?|throughput|[fsq]ps|mfu|speedup|per s(ec(ond)?)?"
    r"|(fit|score|train(ing)?|test|eval|epoch|step|iter|inference|cpu|run) (time|duration|second|sec)s?)\b"
)
_DOUBTFUL = re.compile(
    r"\b(times?|durations?|timestamp|date(time)?|speed|dt|latency|minutes|seconds|m?secs?|ms|started|finished"
    r"|created)\b"
)
"""A simulation or a dataset may have a `time` too."""
_STUDIED = re.compile(
    r"\b(survival|reaction|response|arrival|travel|trip|wait(ing)?|sojourn|service|hitting|mixing|dwell|onset|spikes?"
    r"|failure|event|decay|relaxation|recovery|delay|lag|wind|simulated|predicted|estimated|true|observed"
    r"|time (series|steps|horizon|constant|points?))\b"
)
"""Times and speeds that a study measures in its subject, and not in its own program."""
_RATE = re.compile(r"\b(throughput|[fsq]ps|mfu|speed(up)?|per s(ec(ond)?)?)\b")


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"/s(ec)?$", " per s", name))
    return re.findall(r"[a-z]+\d*|\d+", spaced.lower())


def is_quality(name: str) -> bool:
    return bool(_QUALITY.search(" ".join(words_of(name))))


def is_rate(name: str) -> bool:
    return bool(_RATE.search(" ".join(words_of(name))))


def names_result(name: str) -> bool:
    """Whether a name speaks of time and yet is a result's: `runtime_r2` is, and `loss_time` is not."""
    words = " ".join(words_of(name))
    ends = [match.end() for pattern in (_TIMING, _DOUBTFUL) for match in pattern.finditer(words)]
    # In `error_ms` the unit is that of the error, and `time cost` or `time for the loss` is still a time.
    rest = words[max(ends) :] if ends else ""
    is_scored = _QUALITY.search(rest) and not re.match(r" (to|for|of|in|spent|taken|cost)\b", rest)
    has_unit = re.search(rf"{_QUALITY.pattern} (in )?(ms|m?secs?|seconds|minutes)$", words)
    return bool(_STUDIED.search(words) or is_scored or (has_unit and "cost" not in words))


def names_timing(name: str, *, reads_clock: bool) -> bool:
    words = " ".join(words_of(name))
    return bool(_TIMING.search(words) or (reads_clock and _DOUBTFUL.search(words))) and not names_result(name)
