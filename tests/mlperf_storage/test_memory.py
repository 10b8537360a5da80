import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.formats.machine import Cpu, Host, Machine
from mlperf_harness.mlperf_storage.check import check_results
from mlperf_harness.registry.sizing import files_to_outgrow
from mlperf_storage.trees import edit, found, statuses, write_run

GIB = 2**30


def test_first_entry_cannot_hide_a_larger_host(tmp_path):
    (finding,) = found(write_run(tmp_path, memory=[128, 512], files=15_000), "3.1.2")
    assert (finding.status, finding.values["total_memory_gib"]) == ("fail", 640)
    assert (finding.values["required_files"], finding.values["binding"]) == (23_438, "memory")


@pytest.mark.parametrize(
    ("edition", "files", "status"),
    [
        # 1,000 GiB asks for 36,621.3 files, and 998 GiB for 36,548.03.
        *[(old, n, s) for old in ("1.0", "2.0") for n, s in [(36_621, "pass"), (36_620, "warn")]],
        *[(old, n, s) for old in ("1.0", "2.0") for n, s in [(36_548, "warn"), (36_547, "fail")]],
        ("3.0", 36_622, "pass"),
        ("3.0", 36_621, "warn"),
        ("3.0", 36_620, "fail"),
    ],
)
def test_each_edition_rounds_and_forgives_in_its_own_way(tmp_path, edition, files, status):
    assert statuses(write_run(tmp_path, edition, memory=[1000, 0], files=files), "3.1.2") == [status]


def test_less_memory_cannot_excuse_too_few_steps(tmp_path):
    assert statuses(write_run(tmp_path, "2.0", files=13_999), "3.1.2") == ["fail"]


def test_fractional_record_length_is_the_decimal_that_was_written(tmp_path):
    write_run(tmp_path, "2.0", memory=[11], settings={"dataset.record_length_bytes": 1.1})
    assert found(tmp_path, "3.1.2")[0].values["required_files"] == 50 * GIB


@pytest.mark.parametrize(
    "array",
    [None, [], [0, 0], [300, -100], ["a lot", 1], [float("nan"), 1], [float("inf")], [True], 200, [None]],
)
def test_unusable_memory_is_unchecked_even_with_a_stated_limit(tmp_path, array):
    edit(write_run(tmp_path) / "summary.json", {"host_memory_GB": array})
    (finding,) = found(tmp_path, "3.1.2", host_memory_limit=GIB)
    assert (finding.status, finding.values["total_memory_gib"]) == ("unchecked", None)


def test_cgroup_run_fails_until_its_limit_is_stated(tmp_path):
    write_run(tmp_path, memory=[500, 0], accelerators=2, files=7000)
    assert statuses(tmp_path, "3.1.2") == ["fail"]
    (finding,) = found(tmp_path, "3.1.2", host_memory_limit=32 * GIB)
    assert (finding.status, finding.values["total_memory_gib"]) == ("pass", 64)
    assert "stated" in finding.message
    assert found(tmp_path, "3.1.2", host_memory_limit=999 * GIB)[0].values["total_memory_gib"] == 500


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("summary.json", {"host_memory_GB": [200]}),
        ("summary.json", {"host_meminfo.MemTotal": f"{50 * 2**20} kB"}),
        ("training_metadata.json", {"system_info.total_memory_bytes": 400 * GIB}),
    ],
)
def test_other_evidence_that_disagrees_warns_and_does_not_block(tmp_path, file, change):
    assert statuses(write_run(tmp_path), "memory-evidence") == ["pass"]
    edit(tmp_path / file, change)
    check = check_results(tmp_path)
    assert [(f.rule, f.status) for f in check.findings if f.status != "pass"] == [("memory-evidence", "warn")]
    assert check.passed


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    hosts=st.lists(st.tuples(st.integers(2**22, 2**30), st.integers(0, 7)), min_size=1, max_size=8),
    edition=st.sampled_from(["1.0", "2.0", "3.0"]),
    short=st.sampled_from([-1, 0, 1, 2, 30, 400]),
)
def test_moving_memory_between_slots_never_changes_a_verdict(tmp_path_factory, hosts, edition, short):
    own, merged = [kib / 2**20 for kib, _ in hosts], [0.0] * len(hosts)
    for kib, slot in hosts:
        merged[slot % len(hosts)] += kib / 2**20
    files = files_to_outgrow(sum(kib for kib, _ in hosts) * 1024, 146_600_628, 7, 1) - short
    folder, verdicts = tmp_path_factory.mktemp("slots"), []
    for memory in (own, merged):
        findings = check_results(
            write_run(folder, edition, memory=memory, accelerators=1, files=files)
        ).findings
        verdicts.append([(f.rule, f.status, f.values.get("required_files")) for f in findings])
    assert verdicts[0] == verdicts[1]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(memory=st.lists(st.sampled_from([GIB, 8 * GIB, 512 * GIB]), min_size=1, max_size=6), data=st.data())
def test_any_placement_of_ranks_gives_the_same_cluster_total(memory, data):
    cpu = Cpu(
        architecture="x86_64", vendor="v", model="m", instruction_sets=(), physical_cores=2, logical_cores=4
    )
    alike = dict.fromkeys(("machine_class", "system", "kernel", "virtualisation", "power_source"), "same")
    hosts = [
        Host(id=f"h{n}", cpu=cpu, memory_bytes=m, load_at_start=0, **alike) for n, m in enumerate(memory)
    ]
    ranks = data.draw(st.permutations(hosts + data.draw(st.lists(st.sampled_from(hosts), max_size=20))))
    totals = Machine.of(host.replace(load_at_start=rank) for rank, host in enumerate(ranks)).totals
    assert (totals.hosts, totals.memory_bytes, totals.logical_cores) == (
        len(hosts),
        sum(memory),
        4 * len(hosts),
    )


def test_workload_dataset_is_five_times_the_limit_or_five_hundred_steps():
    assert files_to_outgrow(GIB, 2**20, 1, 1) == 5120
    assert files_to_outgrow(GIB + 1, 2**20, 1, 1) == 5121
    assert files_to_outgrow(GIB, 2**20, 4, 8) == 16_000
