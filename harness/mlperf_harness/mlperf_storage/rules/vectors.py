"""The rules on vector database results."""

from collections.abc import Iterator

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import MEASURED_RUNS
from mlperf_harness.mlperf_storage.model import Run, Workload
from mlperf_harness.mlperf_storage.rules.base import SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.rules.group import RUNS_AGREE
from mlperf_harness.mlperf_storage.rules.run import storage_api
from mlperf_harness.mlperf_storage.values import leaf_time, listed

SCALE = StorageRule("5.1.1", "The collection has one of the defined sizes.", SINCE_3)
SAME_DIMENSION = StorageRule("5.1.2", "The runs query vectors of the dimension that was loaded.", SINCE_3)
POPULATED = StorageRule("5.2.1", "The load inserted every vector.", SINCE_3)
SAME_INDEX = StorageRule("5.2.2", "The runs query the type of index that was built.", SINCE_3)
FIVE_RUNS = StorageRule("5.3.1", "A result has exactly five runs.", SINCE_3)
RECALL = StorageRule("5.3.2", "A run reports its recall.", SINCE_3)
QUERIES = StorageRule("5.3.3", "A run reports how many queries it made.", SINCE_3)
METRICS = StorageRule("5.3.4", "A run reports its throughput and latencies.", SINCE_3)
GROUND_TRUTH = StorageRule("5.3.5", "Recall was scored against an exact search of every vector.", SINCE_3)
OBJECT_BACKEND = StorageRule("5.5.1", "A system with the object API describes an object store.", SINCE_3)
CLOSED_DATABASE = StorageRule("5.6.2", "A CLOSED run uses Milvus.", SINCE_3)
CLOSED_INDEX = StorageRule(
    "5.6.3", "A CLOSED run uses DISKANN, HNSW or AISAQ, and is filed under it.", SINCE_3
)
CLOSED_SETTINGS = StorageRule(
    "5.6.4", "A CLOSED run changes only the settings that its division allows.", SINCE_3
)
OPEN_SETTINGS = StorageRule(
    "5.6.5", "An OPEN run changes only the settings that its division allows.", SINCE_3
)

_SCALES = ((1_000_000, 1536), (10_000_000, 1536))
_NEIGHBOURS, _NEIGHBOUR_OPTIONS = 10, ("search_limit", "recall_k")
_CLOSED_INDEXES = ("DISKANN", "HNSW", "AISAQ")
_MILVUS_INDEXES = (*_CLOSED_INDEXES, "IVF_FLAT", "IVF_SQ8", "FLAT")
_DATABASES = ("milvus", "elasticsearch", "pgvector")
_CLOSED_KEYS = frozenset(
    f"{section}.{key}"
    for section, keys in {
        "database": ("database",),
        "index": (
            "index_type",
            "metric_type",
            "max_degree",
            "search_list_size",
            "M",
            "ef_construction",
            "inline_pq",
        ),
        "search": ("search_ef",),
        "run": ("mode", "num_query_processes", "batch_size", "report_count"),
        "dataset": ("collection_name", "num_shards", "chunk_size", "batch_size", "vector_dtype"),
        "storage": ("storage_root", "storage_type"),
    }.items()
    for key in keys
)
_OPEN_KEYS = _CLOSED_KEYS | {"database.host", "database.port"}


@judges(SCALE, RECALL, QUERIES, METRICS, GROUND_TRUTH)
def measurements(run: Run, terms: Terms) -> Iterator[Finding]:
    found, path = run.vectors, run.path
    if found is None:
        for rule in measurements.rules:
            yield rule.unchecked(path, run.lacking("The run has no usable summary"))
        return
    if not (found.vectors and found.dimension):
        yield SCALE.fails(path, "The summary has no usable num_vectors or dimension.")
    elif (found.vectors, found.dimension) in _SCALES:
        yield SCALE.passes(
            path, f"The collection has {found.vectors:,} vectors of {found.dimension} dimensions."
        )
    else:  # the rules refer to a table of sizes, and never give it
        message = f"No published result has {found.vectors:,} vectors of {found.dimension} dimensions."
        yield SCALE.warns(path, message, "They have 1,000,000 or 10,000,000 of 1536.")
    if found.recall and found.recall <= 1:
        yield RECALL.passes(
            path, f"Recall is {found.recall:.2f}. The rules set no minimum.", recall=found.recall
        )
    else:
        yield RECALL.fails(
            path,
            f"Recall is {'missing' if found.recall is None else found.recall}; it must be above 0 and at most 1.",
        )
    made = f"{found.queries:,}" if found.queries else "no recorded"
    yield QUERIES.decides(found.queries, path, f"The run made {made} queries.", queries=found.queries)
    figures = {"throughput_qps": found.queries_per_second, **found.latencies}
    if absent := [name for name, value in figures.items() if not value]:
        yield METRICS.fails(path, f"The summary has no usable {', '.join(absent)}.", missing=[*absent])
    else:
        yield METRICS.passes(path, f"The run served {found.queries_per_second:,.0f} queries/s.", **figures)
    truth = found.ground_truth
    if truth is None or (truth.built is None and truth.coverage is None):
        yield GROUND_TRUTH.warns(
            path, run.lacking("No result_verdict.json shows how the ground truth was built")
        )
    elif truth.built is False:
        yield GROUND_TRUTH.fails(path, "The ground truth failed to build, so the recall means nothing.")
    elif truth.coverage is None:
        yield GROUND_TRUTH.warns(path, "result_verdict.json does not say how much the ground truth covers.")
    else:
        yield GROUND_TRUTH.decides(
            truth.coverage >= 1, path, f"The ground truth covers a share of {truth.coverage} of the vectors."
        )


@judges(CLOSED_DATABASE, CLOSED_INDEX, CLOSED_SETTINGS, OPEN_SETTINGS)
def division(run: Run, terms: Terms) -> Iterator[Finding]:
    is_open, path = run.division == "open", run.path
    if run.vectors is None:
        for rule in (OPEN_SETTINGS,) if is_open else (CLOSED_DATABASE, CLOSED_INDEX, CLOSED_SETTINGS):
            yield rule.unchecked(path, run.lacking("The run has no usable summary"))
        return
    database, index = run.vectors.database, run.vectors.index
    changed = set(run.overrides.settings if run.overrides else ())
    if is_open:
        rule = OPEN_SETTINGS
        refused = sorted(
            key for key in changed - _OPEN_KEYS if database == "milvus" or not key.startswith("index.")
        )
        if database not in _DATABASES:
            refused.append(f"the database to {database}")
        elif database == "milvus" and index not in _MILVUS_INDEXES:
            refused.append(f"the index to {index}")
    else:
        # These are options of the tool, which does not list them among a run's overrides.
        changed |= {name for name in _NEIGHBOUR_OPTIONS if run.argument(name) not in (None, _NEIGHBOURS)}
        rule, refused = CLOSED_SETTINGS, sorted(changed - _CLOSED_KEYS)
        yield CLOSED_DATABASE.decides(
            database == "milvus", path, f"The database is {database or 'not recorded'}; CLOSED needs milvus."
        )
        filed = run.names[-3] if run.names[-2:-1] == ("run",) and run.place.kind else index
        where = "" if filed == index else f", but it is filed under {filed!a}"
        message = (
            f"The index is {index or 'not recorded'}{where}; CLOSED allows {', '.join(_CLOSED_INDEXES)}."
        )
        yield CLOSED_INDEX.decides(index in _CLOSED_INDEXES and not where, path, message)
    name = "OPEN" if is_open else "CLOSED"
    if refused:
        yield rule.fails(path, f"{name} may not change {listed(refused)}.", refused=[*refused])
    elif run.metadata is None:
        yield rule.unchecked(path, run.lacking("The run has no metadata to list its overrides"))
    else:
        yield rule.passes(path, f"{name} allows what was changed: {listed(sorted(changed)) or 'nothing'}.")


@judges(OBJECT_BACKEND)
def object_backend(run: Run, terms: Terms) -> Iterator[Finding]:
    description = terms.description(run)
    if storage_api(run, terms) != "object":
        yield OBJECT_BACKEND.passes(run.path, "The run does not use the object API.")
    elif description:
        message = (
            f"The run uses the object API, and the description's product_API is {description.product_api}."
        )
        yield OBJECT_BACKEND.decides(description.product_api == "object", run.path, message)
    else:
        yield OBJECT_BACKEND.unchecked(
            run.path, "The run uses the object API, and no description is in the checked folder."
        )


@judges(FIVE_RUNS, RUNS_AGREE)
def five_runs(workload: Workload, terms: Terms) -> Iterator[Finding]:
    found, unfinished = len(workload.runs), len(workload.abandoned)
    message = f"The workload needs exactly {MEASURED_RUNS} runs with a summary, and has {found}."
    measured = [run.vectors for run in workload.runs if run.vectors]
    if misnamed := [run.name for run in workload.runs if not leaf_time(run.name)]:
        yield FIVE_RUNS.fails(
            workload.path, f"A run's folder must be named YYYYMMDD_HHMMSS, unlike {listed(misnamed)}."
        )
    elif any(
        each.queries_per_second and each in measured[:index] for index, each in enumerate(measured[:100])
    ):
        yield FIVE_RUNS.fails(workload.path, "Two runs have the same figures, so one is a copy of the other.")
    elif found and unfinished and found + unfinished == MEASURED_RUNS:
        yield FIVE_RUNS.breach(terms.regime(workload.date), workload.path, message, runs=found)
    else:
        yield FIVE_RUNS.decides(found == MEASURED_RUNS, workload.path, message, runs=found)
    if sizes := {each.vectors for each in measured if each.vectors}:
        yield RUNS_AGREE.decides(
            len(sizes) == 1, workload.path, f"The runs have num_vectors {listed(map(str, sorted(sizes)))}."
        )


@judges(POPULATED, SAME_DIMENSION, SAME_INDEX)
def load(workload: Workload, terms: Terms) -> Iterator[Finding]:
    """The runs are compared with the latest load."""
    loads = [(leaf.path, leaf.vectors) for leaf in workload.datagen if leaf.vectors]
    if not loads:
        for rule in load.rules:
            yield rule.unchecked(workload.path, "The workload has no datagen with a usable summary.")
        return
    queried = max((run.vectors.vectors or 0 for run in workload.runs if run.vectors), default=0)
    for path, each in loads:
        if each.inserted is None or each.vectors is None:
            yield POPULATED.unchecked(path, "The summary has no usable inserted_vectors or num_vectors.")
        else:
            needed = max(each.vectors, queried if path == loads[-1][0] else 0)
            yield POPULATED.decides(
                each.inserted >= needed, path, f"The load inserted {each.inserted:,} of {needed:,} vectors."
            )
    loaded = loads[-1][1]
    for run in workload.runs:
        for rule, key, built, used in (
            (SAME_DIMENSION, "dimension", loaded.dimension, run.vectors and run.vectors.dimension),
            (SAME_INDEX, "index_type", loaded.index, run.vectors and run.vectors.index),
        ):
            if built and used:
                yield rule.decides(
                    built == used, run.path, f"{key} is {built} in the load, and {used} in the run."
                )
            else:
                yield rule.unchecked(run.path, run.lacking(f"The load or the run has no usable {key}"))
