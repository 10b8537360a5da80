"""What the vector database and KV cache benchmarks record of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlperf_harness.mlperf_storage.values import at, count, flag, items, number, whole, word

LATENCIES = ("mean_latency_ms", "p95_latency_ms", "p99_latency_ms", "p999_latency_ms")


@dataclass(frozen=True)
class GroundTruth:
    """How the exact search that scores recall was built, from `result_verdict.json`."""

    built: bool | None
    coverage: float | None


@dataclass(frozen=True)
class VectorSummary:
    """The summary of a load, or of a run of queries."""

    vectors: int | None
    dimension: int | None
    inserted: int | None
    index: str | None
    database: str | None
    queries_per_second: float | None
    queries: int | None
    latencies: Mapping[str, float | None]
    recall: float | None
    ground_truth: GroundTruth | None = None


def vector_summary_of(document: Mapping[str, Any]) -> VectorSummary:
    rate, seconds = number(document.get("throughput_qps")), number(document.get("total_time_seconds"))
    database = document.get("database")
    return VectorSummary(
        vectors=count(document.get("num_vectors")),
        dimension=count(document.get("dimension")),
        inserted=whole(document.get("inserted_vectors")),
        index=(word(document.get("index_type")) or "").upper() or None,
        database=word(database) or word(at(database, "database")),
        queries_per_second=rate,
        queries=count(document.get("query_count")) or (round(rate * seconds) if rate and seconds else None),
        latencies={name: number(document.get(name)) for name in LATENCIES},
        recall=recall_in(document),
    )


def recall_in(document: Mapping[str, Any]) -> float | None:
    """A bare number in a summary, and a field among other statistics in `recall_stats.json`."""
    recall = document.get("recall")
    places = (
        recall,
        *(at(holder, key) for holder in (recall, document) for key in ("mean_recall", "recall_at_k")),
    )
    return next((found for found in map(number, places) if found is not None), None)


def ground_truth_of(document: Mapping[str, Any]) -> GroundTruth:
    setup = document.get("flat_setup")
    return GroundTruth(flag(at(setup, "ok")), number(at(setup, "coverage")))


@dataclass(frozen=True)
class CacheFigures:
    """What one client of the KV cache measured, or all of them together."""

    read_gib_per_second: float | None
    write_gib_per_second: float | None
    tokens_per_second: float | None
    read_p95_ms: float | None
    write_p95_ms: float | None


@dataclass(frozen=True)
class CacheOption:
    """One of the three workloads of a KV cache run, as its summary gives it."""

    figures: CacheFigures
    ranks: int | None
    trials: int | None
    missing_files: int
    cpu_tier_ranks: int
    """Those that never touched storage, counted over all trials."""


@dataclass(frozen=True)
class RankResult:
    """One `option_<N>/trial_<N>/rank_<N>/kvcache_results_*.json`."""

    option: str
    trial: str
    rank: str
    figures: CacheFigures


@dataclass(frozen=True)
class CacheSummary:
    ranks_per_host: int | None
    hosts: int | None
    ranks: int | None
    trials: int | None
    partial: bool
    options: Mapping[str, CacheOption]
    rank_results: tuple[RankResult, ...] = ()


def cache_summary_of(document: Mapping[str, Any]) -> CacheSummary:
    stated = document.get("options")
    options = (
        {word(name) or "": _option(each) for name, each in stated.items()} if isinstance(stated, dict) else {}
    )
    failed = flag(document.get("partial_failure")) or document.get("trial_failures")
    return CacheSummary(
        ranks_per_host=count(document.get("npernode")),
        hosts=count(document.get("host_count")),
        ranks=count(document.get("total_ranks")),
        trials=count(document.get("trials_per_option")),
        partial=bool(failed) or any(option.missing_files for option in options.values()),
        options=dict(sorted(options.items())),
    )


def _option(document: Any) -> CacheOption:
    return CacheOption(
        figures=CacheFigures(
            read_gib_per_second=number(at(document, "aggregated_read_bandwidth_gbps")),
            write_gib_per_second=number(at(document, "aggregated_write_bandwidth_gbps")),
            tokens_per_second=number(at(document, "aggregated_storage_throughput_tokens_per_sec")),
            read_p95_ms=number(at(document, "aggregated_device_read_p95_ms")),
            write_p95_ms=number(at(document, "aggregated_device_write_p95_ms")),
        ),
        ranks=count(at(document, "rank_count")),
        trials=count(at(document, "trial_count")),
        missing_files=len(items(at(document, "missing_files"))),
        cpu_tier_ranks=len(items(at(document, "cpu_tier_ranks"))),
    )


def rank_figures_of(document: Mapping[str, Any]) -> CacheFigures:
    statistics = at(document, "summary", "cache_stats") or document.get("cache_stats")
    return CacheFigures(
        read_gib_per_second=number(at(statistics, "tier_storage_read_bandwidth_gbps")),
        write_gib_per_second=number(at(statistics, "tier_storage_write_bandwidth_gbps")),
        tokens_per_second=number(at(document, "summary", "storage_throughput_tokens_per_sec")),
        read_p95_ms=number(at(statistics, "storage_read_device_p95_ms")),
        write_p95_ms=number(at(statistics, "storage_write_device_p95_ms")),
    )
