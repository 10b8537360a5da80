"""An engine is proved before it is trusted. Each test gives a real engine the fault that some machine has."""

import os
from types import SimpleNamespace

import docker
import pytest

from commands.sweep.trainer import call, runs_in
from mlperf_harness.containers import apptainer, bubblewrap, sandbox
from mlperf_harness.containers import docker as docker_engine
from mlperf_harness.containers.engine import open_engine
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import ExistingImage
from mlperf_harness.formats.limits import MIB
from mlperf_harness.host.hashing import sha256_file
from support import ROOT, read_json, run_folder, small_registry


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """So that no other test gets the proof of an engine with a fault."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def change_sandbox(monkeypatch, change):
    options = sandbox.SandboxEngine._options
    monkeypatch.setattr(sandbox.SandboxEngine, "_options", lambda *given: change(list(options(*given))))


def remount(target, how):
    def change(words):
        words[words.index(target) - 2] = how
        return words

    return change


def change_docker(monkeypatch, change):
    create = docker.APIClient.create_container
    monkeypatch.setattr(
        docker.APIClient,
        "create_container",
        lambda api, image, **options: create(api, image, **change(options)),
    )


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda words: [*words, "--share-net"], "has a network"),
        (remount("/inputs", "--bind"), "can write to its inputs"),
        (remount("/out", "--ro-bind"), "cannot write outputs"),
        (lambda words: [*words, "--chdir", "/absent"], "does not run: bwrap: .*absent"),
    ],
)
def test_an_engine_whose_probe_fails_is_refused_with_the_fault(
    own_cache, need_engine, monkeypatch, change, fault
):
    need_engine("sandbox")
    change_sandbox(monkeypatch, change)
    with pytest.raises(MachineError, match=fault):
        open_engine("sandbox", afresh=True)


def test_a_proof_is_kept_until_the_machine_restarts_and_is_one_nodes_own(own_cache, need_engine, monkeypatch):
    open_engine(need_engine("sandbox"))
    change_sandbox(monkeypatch, remount("/out", "--ro-bind"))
    assert open_engine("sandbox").record.isolation.no_network
    with monkeypatch.context() as other_node:
        system, _, *rest = os.uname()
        other_node.setattr(os, "uname", lambda: os.uname_result((system, "other", *rest)))
        with pytest.raises(MachineError, match="cannot write"):
            open_engine("sandbox")
    open_engine("sandbox")
    monkeypatch.setattr("psutil.boot_time", lambda: 0)
    with pytest.raises(MachineError, match="cannot write"):
        open_engine("sandbox")


def test_an_engine_that_breaks_after_its_proof_is_never_held_against_the_author(
    quick_package, need_engine, monkeypatch, tmp_path
):
    open_engine(need_engine("sandbox"))
    change_sandbox(monkeypatch, remount("/out", "--ro-bind"))
    answer = call("reproduce", quick_package, "--engine", "sandbox", "--output-dir", tmp_path)
    assert (answer.code, "cannot write outputs" in answer.err) == (3, True)


def test_a_virtual_machine_with_less_memory_than_its_host_is_named(need_engine, monkeypatch, tmp_path):
    monkeypatch.setattr(sandbox.SandboxEngine, "memory_bytes", lambda _: 64 * MIB)
    registry = small_registry(tmp_path / "r", "raise SystemExit(137)", limits={"memory": "1GiB"})
    answer = call(
        "run", "--registry", registry, "--engine", need_engine("sandbox"), "--output-dir", tmp_path / "o"
    )
    assert (answer.code, "at most 64.0 MiB" in answer.err) == (3, True)


def test_dockers_memory_is_that_of_the_machine_on_which_its_daemon_runs(need_engine, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**50))  # a far larger Mac
    engine = open_engine(need_engine("docker"))
    assert engine.memory_bytes() == pytest.approx(engine._api.info()["MemTotal"], rel=0.01)


def test_a_bubblewrap_that_cannot_be_run_is_passed_over(need_engine, fake_root, monkeypatch):
    need_engine("sandbox")
    root = fake_root({"bwrap": "#!/absent/interpreter"})
    (root / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(root))
    assert bubblewrap.find_bubblewrap().path == bubblewrap._pinned()
    monkeypatch.setattr(bubblewrap, "_pinned", lambda: str(root / "bwrap"))  # as on a disk mounted noexec
    with pytest.raises(MachineError, match="cannot be run"):
        open_engine("sandbox")


def test_docker_leaves_no_connection_to_the_garbage_collector(need_engine, monkeypatch):
    attach, streams = docker.APIClient.attach, []

    def kept(*arguments, **options):
        streams.append(attach(*arguments, **options))
        return streams[-1]

    monkeypatch.setattr(docker.APIClient, "attach", kept)
    open_engine(need_engine("docker"), afresh=True)
    assert {stream._response.raw.closed for stream in streams} == {True}


def test_under_apparmor_the_remedy_is_the_distributions_bubblewrap_and_its_profile(fake_root, monkeypatch):
    refusal = (
        '[ "$1" = --version ] && echo bubblewrap 0.9.0 && exit; echo "bwrap: setting up uid map" >&2; exit 1'
    )
    root = fake_root({"bwrap": f"#!/bin/sh\n{refusal}", "restricted": "1"})
    (root / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.setattr(bubblewrap, "_APPARMOR", root / "restricted")
    with pytest.raises(MachineError, match=r"apt install bubblewrap.*bwrap-userns-restrict"):
        open_engine("sandbox")


def test_apptainer_is_refused_where_the_site_forbids_network_namespaces(fake_root, monkeypatch):
    root = fake_root({"apptainer": "", "limit": "0"})
    (root / "apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.setattr(apptainer, "_NETWORK_NAMESPACES", root / "limit")
    with pytest.raises(MachineError, match="max_net_namespaces is 0"):
        open_engine("apptainer")


@pytest.mark.slow
def test_docker_desktop_for_linux_runs_containers_as_its_root_who_is_the_caller(
    own_cache, need_engine, monkeypatch
):
    need_engine("docker")
    caller = f"{os.getuid()}:{os.getgid()}"
    monkeypatch.setattr(
        docker_engine.os, "getgid", lambda: 1234
    )  # so that even root is not the container's root
    change_docker(
        monkeypatch, lambda given: given | {"user": caller if given["user"] == "0:0" else "4321:4321"}
    )
    assert open_engine("docker", afresh=True).way == open_engine("docker").way == "as root"


@pytest.mark.slow
def test_snaps_docker_runs_without_no_new_privileges_and_the_record_says_so(
    own_cache, need_engine, monkeypatch
):
    need_engine("docker")
    change_docker(
        monkeypatch,
        lambda given: given | ({"entrypoint": ["/job"]} if "SecurityOpt" in given["host_config"] else {}),
    )
    isolation = open_engine("docker", afresh=True).record.isolation
    assert [fact for fact, holds in isolation if not holds] == ["no_new_privileges"]


@pytest.mark.slow
def test_auto_passes_over_a_daemon_that_cannot_mount_the_cache(own_cache, need_engine, monkeypatch):
    need_engine("docker"), need_engine("sandbox")

    def squashed(given):
        given["host_config"]["Binds"].append(
            "/proc/1/none/out:/more"
        )  # which the daemon can neither find nor make
        return given

    change_docker(monkeypatch, squashed)
    with pytest.raises(MachineError, match="NFS"):
        open_engine("docker", afresh=True)
    assert open_engine("auto").record.name == "sandbox"


@pytest.mark.slow
def test_an_existing_image_of_another_platform_and_a_failed_pull_are_named(
    own_cache, need_engine, monkeypatch
):
    engine = open_engine(need_engine("docker"), afresh=True)
    (held,) = engine._ids.values()
    other = {"linux-64": "linux-aarch64", "linux-aarch64": "linux-64"}[engine.platform]
    with pytest.raises(MachineError, match=f"--platform {engine.platform}"):
        engine.load(ExistingImage(other, held))
    asked = []

    def pull(api, reference, platform, **options):
        asked.append(platform)
        return iter([{"status": "Pulling"}, {"error": "no space left on device"}])

    monkeypatch.setattr(docker.APIClient, "pull", pull)
    with pytest.raises(MachineError, match="no space left"):
        engine.load(ExistingImage("linux-aarch64", f"localhost/absent@sha256:{'0' * 64}"))
    assert asked == ["linux/arm64"]


@pytest.mark.parametrize("total", [lambda n: {"LayersSize": n}, lambda n: {"ImageUsage": {"TotalSize": n}}])
def test_pruning_counts_the_bytes_that_any_version_of_docker_reports(need_engine, monkeypatch, total):
    need_engine("docker")
    sizes = iter([700, 200])
    monkeypatch.setattr(docker.APIClient, "df", lambda api: total(next(sizes)))
    monkeypatch.setattr(docker.APIClient, "images", lambda api, name: [])
    assert docker_engine.DockerEngine().prune() == 500


@pytest.mark.slow
def test_podman_gives_a_peak_of_memory(podman, tmp_path):
    registry = small_registry(tmp_path / "r", "import time; hog = b'x' * 50_000_000; time.sleep(3)")
    call(
        "run", "--registry", registry, "--engine", "docker", "--output-dir", tmp_path / "o", env=podman[1]
    ).ok()
    assert runs_in(tmp_path / "o")[0].report.performance.peak_memory_bytes > 50_000_000


@pytest.mark.slow
def test_the_locked_compilers_rebuild_the_probes_programs(tmp_path):
    source = ROOT / "images/probe"
    built = read_json(run_folder("--registry", source, cwd=tmp_path) / "report.json")["deterministic_outputs"]
    assert built == {path.name: sha256_file(path) for path in source.glob("*.linux-*")}
    assert len(built) == 4
