"""The load generator and the host's scorers of its logs, together and against MLCommons LoadGen."""

import importlib
import itertools
import json
import queue
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from mlperf_harness.formats.events import parse_event
from mlperf_harness.formats.measures import Metric, Series
from mlperf_harness.results.scoring.judge import judge, plots
from mlperf_harness.results.scoring.queries import meets_percentile
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog

LOG = "queries.npy"
LATENCY = Metric(scorer="single_stream_latency", file=LOG)
OFFLINE = Metric(scorer="offline_rate", file=LOG)
SERVER = Metric(scorer="server_rate", file=LOG, options={"bound_ms": 50})
COMPLETED = SERVER.replace(key="completed")
TRIAL, DUE, FIRST, FINISHED, TOKENS = range(5)


class Clock:
    """Time that passes only by sleeping, so that expected values are exact on any machine."""

    now = 0.0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 1e-9


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """Runs the real load generator as a step, and gives what the host would keep of it."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "images")
    loadgen = importlib.import_module("runtime.loadgen")

    def run(scenario, system, clock, **settings):
        events, started = [], clock.perf_counter()

        def emit(kind, **fields):
            line = json.dumps({"mlperf": kind, **fields, "at": clock.perf_counter() - started})
            events.append(parse_event(line.encode()))

        monkeypatch.setattr(loadgen, "emit", emit)
        monkeypatch.setattr(loadgen, "time", clock)
        getattr(loadgen, scenario)(system, tmp_path / LOG, **settings)
        step = StepLog("serve", clock.perf_counter() - started, tuple(events), tmp_path / "stdout")
        return RawOutputs(tmp_path, {}, (step,))

    def simulate(scenario, delays=lambda batch: [0.001], **settings):
        """`delays` gives the seconds before each token of a batch."""
        clock = Clock()

        def system(batch):
            for delay in delays(batch):
                clock.sleep(delay)
                yield 1

        return run(scenario, system, clock, **USUAL[scenario] | settings)

    return SimpleNamespace(run=run, simulate=simulate)


USUAL = {
    "single_stream": {"queries": 64},
    "offline": {"queries": 64, "batch_size": 8},
    "server": {
        "bound": 0.05,
        "first_load": 1e-6,  # which leaves the first trial at the lowest rate
        "lowest_rate": 100,
        "trials": 1,
        "queries": 459,
        "seconds": 0,
        "batch_size": 1,
        "seed": 0,
    },
}
SEARCH = {"first_load": 0.25, "lowest_rate": 10, "trials": 8, "batch_size": 32}


def value(metric, raw):
    score = judge({"figure": metric}, None, raw)
    assert score.problems == ()
    return score.metrics[0].value


def problems(metric, raw):
    return " ".join(judge({"figure": metric}, None, raw).problems)


def read_log(raw):
    return np.load(raw.outputs / LOG)


@pytest.mark.parametrize(
    ("percentile", "late", "needed"), [(99, 0, 459), (99, 1, 662), (99, 2, 838), (90, 1, 64)]
)
def test_query_counts_are_those_of_mlperf_inference(percentile, late, needed):
    assert meets_percentile(needed, late, percentile)
    assert not meets_percentile(needed - 1, late, percentile)


@pytest.mark.parametrize("queries", [10, 459, 5000, 270_336])
def test_binomial_test_agrees_with_scipy(queries):
    for late in range(0, queries // 50 + 3, 1 + queries // 20_000):
        assert meets_percentile(queries, late, 99) == (binom.cdf(late, queries, 0.01) <= 0.01)


def test_single_stream_separates_the_first_token_from_later_ones(bench):
    raw = bench.simulate("single_stream", lambda batch: [0.001 * (batch[0] + 1), 0.002, 0.004], queries=100)
    assert value(LATENCY, raw) == pytest.approx(91 + 6)
    assert value(LATENCY.replace(key="first_token"), raw) == pytest.approx(91)
    assert value(LATENCY.replace(key="per_token"), raw) == pytest.approx(3, abs=1e-3)
    assert value(LATENCY.replace(options={"percentile": 50}), raw) == pytest.approx(51 + 6)


@pytest.mark.parametrize("scenario", USUAL)
def test_slow_first_call_is_not_timed(bench, scenario):
    cold = iter([5.0])
    raw = bench.simulate(scenario, lambda batch: [next(cold, 0.001)])
    log = read_log(raw)
    assert (log[:, FINISHED] - log[:, DUE]).max() < 0.01


def test_offline_counts_the_tokens_of_a_last_short_batch(bench):
    raw = bench.simulate("offline", lambda batch: [0.01, 0.01], queries=65)
    assert value(OFFLINE, raw) == pytest.approx(65 * 2 / (9 * 0.02))


def test_stall_makes_every_query_behind_it_late_in_the_server_scenario(bench):
    assert value(SERVER, bench.simulate("server")) == pytest.approx(100, rel=0.15)
    raw = bench.simulate("server", lambda batch: [0.5 if batch[0] == 200 else 0.001])
    log = read_log(raw)
    # Only one query was slow to serve, but about 50 arrived during its half second.
    assert 35 < (log[:, FINISHED] - log[:, DUE] > 0.05).sum() < 70
    assert value(SERVER, raw) == 0


@pytest.mark.parametrize(("queries", "passes"), [(661, False), (662, True)])
def test_one_late_query_is_forgiven_only_in_a_long_enough_trial(bench, queries, passes):
    raw = bench.simulate(
        "server", lambda batch: [0.06 if batch[0] == queries - 1 else 0.001], queries=queries
    )
    assert (value(SERVER, raw) > 0) == passes


def batch_time(slowness=1.0):
    """A fixed cost and one for each query, as a model has. At 1, batches of 32 serve 1,778 queries a second."""
    return lambda batch: [slowness * (0.002 + 0.0005 * len(batch))]


def test_batching_raises_the_highest_rate(bench):
    alone = value(COMPLETED, bench.simulate("server", batch_time(), **SEARCH | {"batch_size": 1}))
    assert 250 < alone < 400
    batched = bench.simulate("server", batch_time(), **SEARCH)
    assert 1500 < value(COMPLETED, batched) < 1778

    (curve,) = plots({"curve": Series(title="", x="", y="", file=LOG)}, batched, [])
    assert [line.label for line in curve.lines] == ["p50", "p90", "p99"]
    (light, quick), *_, (heavy, slow) = curve.lines[-1].points
    assert (heavy / light > 3, slow / quick > 3) == (True, True)


def test_highest_rate_follows_small_changes_in_the_systems_speed(bench):
    """A rate from a fixed list stands still, and then jumps by a whole step."""
    rates = [value(COMPLETED, bench.simulate("server", batch_time(1.03**n), **SEARCH)) for n in range(8)]
    falls = -np.diff(np.log(rates))
    assert 0.01 < falls.min() <= falls.max() < 0.07


@pytest.mark.parametrize("stalled_trial", range(8))
def test_stall_in_one_trial_hardly_moves_the_highest_rate(bench, stalled_trial):
    calm = value(COMPLETED, bench.simulate("server", batch_time(), **SEARCH))
    trials = itertools.count()

    def stalling(batch):
        stalls = 200 in batch and next(trials) == stalled_trial
        return [0.06 * stalls + batch_time()(batch)[0]]

    raw = bench.simulate("server", stalling, **SEARCH)
    log = read_log(raw)
    assert stalled_trial in log[log[:, FINISHED] - log[:, DUE] > 0.06, TRIAL]
    assert value(COMPLETED, raw) == pytest.approx(calm, rel=0.05)


def test_completed_rate_stays_within_capacity_where_a_short_trial_absorbs_an_overload(bench):
    raw = bench.simulate("server", lambda batch: [0.001], bound=0.3, lowest_rate=1500)
    patient = {"options": {"bound_ms": 300}}
    assert value(SERVER.replace(**patient), raw) == pytest.approx(1500)
    assert 980 < value(COMPLETED.replace(**patient), raw) < 1000


def test_search_goes_on_until_a_trial_meets_the_bound(bench):
    raw = bench.simulate("server", batch_time(), **SEARCH | {"first_load": 3, "trials": 1})
    assert read_log(raw)[-1, TRIAL] > 0
    assert value(COMPLETED, raw) > 1200


def test_search_ends_at_the_lowest_rate_if_no_rate_meets_the_bound(bench):
    """The system is quick in its warm-up alone, so the search starts far too high."""
    raw = bench.simulate("server", lambda batch: [0.06 if batch[-1] > 32 else 0.01], **SEARCH | {"trials": 1})
    assert value(COMPLETED, raw) == 0
    assert 459 / read_log(raw)[-1, DUE] == pytest.approx(SEARCH["lowest_rate"])


@pytest.mark.parametrize("name", ["bound", "first_load", "lowest_rate", "trials", "queries", "batch_size"])
def test_server_refuses_a_setting_of_zero(bench, name):
    with pytest.raises(SystemExit, match="above 0"):
        bench.simulate("server", **{name: 0})


def test_arrivals_follow_the_seed_and_not_the_system(bench):
    first = read_log(bench.simulate("server"))[:, DUE]
    assert np.array_equal(first, read_log(bench.simulate("server", lambda batch: [0.1]))[:, DUE])
    assert not np.array_equal(first, read_log(bench.simulate("server", seed=1))[:, DUE])


def test_histogram_holds_every_query(bench):
    raw = bench.simulate("single_stream", lambda batch: [0.001 * (1 + batch[0] % 2)])
    (plot,) = plots({"latency": Series(title="", kind="distribution", x="", y="", file=LOG)}, raw, [])
    assert [(round(x), count) for x, count in plot.lines[0].points if count] == [(1, 32), (2, 32)]


@pytest.mark.parametrize(
    ("scenario", "settings", "metric", "reason"),
    [
        ("single_stream", {"queries": 63}, LATENCY, "needs 64"),
        ("single_stream", {}, LATENCY.replace(options={"percentile": 99}), "too few for a p99"),
        ("single_stream", {}, LATENCY.replace(options={"percentile": 100}), "options.percentile"),
        ("single_stream", {}, LATENCY.replace(key="last_token"), "`key` must be"),
        ("single_stream", {}, LATENCY.replace(key="per_token"), "nan"),
        ("single_stream", {}, OFFLINE, "not offline"),
        ("single_stream", {"queries": 459}, SERVER, "Poisson"),
        ("single_stream", {"delays": lambda batch: [0.001] * (batch[0] != 7)}, LATENCY, "no answer"),
        ("offline", {"queries": 63}, OFFLINE, "needs 64"),
        ("offline", {}, LATENCY, "no single stream"),
        ("offline", {"queries": 459}, SERVER, "Poisson"),
        ("server", {"queries": 458}, SERVER, "too few for a p99"),
        ("server", {}, SERVER.replace(options={}), "options.bound_ms"),
        ("server", {"trials": 2}, LATENCY, "several trials"),
        ("server", {}, SERVER.replace(key="arrived"), "`key` must be"),
    ],
)
def test_log_that_does_not_fit_its_metric_is_refused(bench, scenario, settings, metric, reason):
    assert reason in problems(metric, bench.simulate(scenario, **settings))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda log: log[:0], "queries.npy"),
        (lambda log: log[:, :4], "not a query log"),
        (lambda log: log.ravel(), "not a query log"),
        (lambda log: log * [1, 1, 1, np.nan, 1], "NaN"),
        (lambda log: np.ones_like(log), "out of order"),
        (lambda log: log[::-1], "out of order"),
        (lambda log: log * [1, 0.5, 0.5, 0.5, 1], "its span"),
        (lambda log: np.delete(log, 5, axis=0), "its span"),
        (lambda log: np.concatenate([log, log + np.eye(5)[TRIAL]]), "the host saw 1"),
    ],
)
def test_edited_log_is_refused_and_not_plotted(bench, edit, reason):
    raw = bench.simulate("single_stream", queries=70)
    np.save(raw.outputs / LOG, edit(read_log(raw)))
    assert reason in problems(LATENCY, raw)
    assert not plots({"latency": Series(title="", kind="distribution", x="", y="", file=LOG)}, raw, [])


def test_log_and_span_sped_up_together_are_refuted_by_the_hosts_clock(bench):
    raw = bench.simulate("single_stream", lambda batch: [0.1])
    np.save(raw.outputs / LOG, read_log(raw) * [1, 0.5, 0.5, 0.5, 1])
    (step,) = raw.steps
    begin, end = step.events
    forged = replace(step, events=(begin, end.replace(seconds=end.seconds / 2)))
    assert "the host saw 6.400 s" in problems(LATENCY, replace(raw, steps=(forged,)))


DELAY = 0.003


class FixedDelay:
    """Sleeps for each query, and notes how long that really took, which on a busy machine is longer."""

    def __init__(self):
        self.took = []

    def __call__(self, batch):
        started = time.perf_counter()
        time.sleep(DELAY)
        self.took.append(time.perf_counter() - started)
        return [1]


def run_mlcommons(folder, system, scenario, queries, rate=100):
    """LoadGen's results, by key, for the system behind a first-come, first-served queue."""
    lg = pytest.importorskip("mlperf_loadgen")
    waiting = queue.SimpleQueue()

    def work():
        while (sample := waiting.get()) is not None:
            system(range(1))
            lg.QuerySamplesComplete([lg.QuerySampleResponse(sample, 0, 0)])

    settings, logs = lg.TestSettings(), lg.LogSettings()
    settings.scenario, settings.mode = getattr(lg.TestScenario, scenario), lg.TestMode.PerformanceOnly
    settings.min_query_count = settings.max_query_count = queries
    settings.min_duration_ms, settings.server_target_qps = 0, rate
    logs.log_output.outdir, logs.enable_trace = str(folder), False
    sut = lg.ConstructSUT(lambda samples: [waiting.put(sample.id) for sample in samples], lambda: None)
    library = lg.ConstructQSL(queries, queries, lambda _: None, lambda _: None)
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    lg.StartTestWithLogSettings(sut, library, settings, logs)
    waiting.put(None)
    worker.join()
    lg.DestroyQSL(library)
    lg.DestroySUT(sut)
    lines = (folder / "mlperf_log_detail.txt").read_text().splitlines()
    entries = [json.loads(line.removeprefix(":::MLLOG")) for line in lines if '"result_' in line]
    return {entry["key"]: entry["value"] for entry in entries}


def agree_in_some_attempt(compare):
    """The two generators run at different moments. A wrong formula disagrees every time; noise does not."""
    attempts = []
    for _ in range(8):
        attempts.append(compare())
        if attempts[-1][0] == pytest.approx(attempts[-1][1], rel=0.25):
            return True
    print(attempts)
    return False


def test_single_stream_latency_agrees_with_mlcommons_loadgen(bench, tmp_path):
    def compare():
        ours, theirs = FixedDelay(), FixedDelay()
        raw = bench.run("single_stream", ours, time, queries=64)
        result = run_mlcommons(tmp_path, theirs, "SingleStream", 64)
        return (
            value(LATENCY.replace(options={"percentile": 50}), raw) / 1e3 / np.median(ours.took),
            result["result_50.00_percentile_latency_ns"] / 1e9 / np.median(theirs.took),
        )

    assert agree_in_some_attempt(compare)


def test_offline_rate_agrees_with_mlcommons_loadgen(bench, tmp_path):
    def compare():
        ours, theirs = FixedDelay(), FixedDelay()
        raw = bench.run("offline", ours, time, queries=64, batch_size=1)
        result = run_mlcommons(tmp_path, theirs, "Offline", 64)
        return value(OFFLINE, raw) * np.mean(ours.took), result["result_samples_per_second"] * np.mean(
            theirs.took
        )

    assert agree_in_some_attempt(compare)


def test_queueing_in_an_overloaded_server_agrees_with_mlcommons_loadgen(bench, tmp_path):
    """Far past capacity, the median query waits for about 80 others, however the arrivals fell."""

    def compare():
        ours, theirs = FixedDelay(), FixedDelay()
        settings = USUAL["server"] | {"lowest_rate": 2000, "queries": 200}
        log = read_log(bench.run("server", ours, time, **settings))
        result = run_mlcommons(tmp_path, theirs, "Server", 200, rate=2000)
        return (
            np.median(log[:, FINISHED] - log[:, DUE]) / np.mean(ours.took),
            result["result_50.00_percentile_latency_ns"] / 1e9 / np.mean(theirs.took),
        )

    assert agree_in_some_attempt(compare)
