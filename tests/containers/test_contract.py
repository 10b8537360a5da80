"""What every engine promises, shown on each real one."""

import errno
import json
import os
import signal
import socket
import subprocess
import time

import docker
import psutil
import pytest

from mlperf_harness.host.scratch import scratch_dir
from support import COMMAND, environment, mlperf, processes_with, read_json, run_folder, small_registry

PROBE = """
    import ctypes, json, os, socket, sys

    def works(action):
        try:
            action()
        except OSError:
            return False
        return True

    def everything():
        for folder, subfolders, names in os.walk("/"):
            subfolders[:] = [name for name in subfolders if os.path.join(folder, name) not in
                             ("/proc", "/sys", "/dev", "/opt/env", "/opt/bytecode", "/opt/code")]
            yield from (os.path.join(folder, name) for name in names)

    def content(path):
        try:
            return open(path, "rb").read().decode(errors="replace")
        except OSError:
            return ""

    def error_of(function, *arguments):
        return ctypes.get_errno() if getattr(libc, function)(*arguments) < 0 else 0

    libc = ctypes.CDLL(None, use_errno=True)
    job = json.load(open(os.environ["MLPERF_JOB"]))
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    processes = [name for name in os.listdir("/proc") if name.isdigit()]
    seen = {
        "reaches_host": works(lambda: socket.create_connection(("127.0.0.1", job["params"]["port"]), 2)),
        "reads_host_file": works(lambda: open(job["params"]["secret_file"])),
        "variables": [content(f"/proc/{pid}/{part}") for pid in processes for part in ("environ", "cmdline")],
        "writable": [path for path in ["/new", "/etc/new", "/opt/env/new", "/opt/code/main.py", "/job/job.json",
                     "/inputs/new", "/inputs/numbers/train/part", "/inputs/numbers/heldout/part", "/tmp/new",
                     "/dev/shm/new"] if works(lambda: open(path, "a"))],
        "files": {path: content(path) for path in everything()},
        "capabilities": int(status["CapEff"], 16) | int(status["CapPrm"], 16),
        "no_new_privileges": int(status["NoNewPrivs"]),
        "filtered": int(status["Seccomp"]),
        "refused": [error_of("unshare", 0x10000000), error_of("unshare", 0), error_of("personality", 0x40000)],
        "hostname": socket.gethostname(),
        "shared_memory": os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize,
    }
    json.dump(seen, open(f"/out/{job['step']}.json", "w"))
    os.chmod(f"/out/{job['step']}.json", 0o4700)
"""
SPLIT = """
import os
for part, text in zip(("train", "heldout", "labels"), open("/inputs/numbers/raw").read().split()):
    os.mkdir(f"/out/{part}")
    open(f"/out/{part}/part", "w").write(text)
"""


@pytest.fixture(
    scope="module", params=["docker", "sandbox", pytest.param("apptainer", marks=pytest.mark.slow)]
)
def engine(request, need_engine):
    return need_engine(request.param)


@pytest.fixture(scope="module")
def probed(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    (folder / "secret").write_text("host secret")
    with socket.create_server(("127.0.0.1", 0)) as server:
        steps = [
            {"name": "train", "command": "python main.py", "reads": ["train"]},
            {"name": "evaluate", "command": "python main.py", "reads": ["heldout"]},
        ]
        params = {"port": server.getsockname()[1], "secret_file": str(folder / "secret")}
        registry = small_registry(
            folder / "registry",
            PROBE,
            steps=steps,
            datasets=["numbers"],
            profiles={"min": {"params": params}},
            limits={"memory": "512MiB", "shared_memory": "128MiB"},
        )
        (folder / "raw").write_text("TRAINING HELD-OUT-INPUT HELD-OUT-LABEL")
        (folder / "split.py").write_text(SPLIT)
        dataset = {"path": "../raw", "prepare": "../split.py"}
        (registry / "datasets.yaml").write_text(json.dumps({"datasets": {"numbers": dataset}}))
        mlperf("lock", "--registry", registry).ok()
        options = ("--registry", registry, "--engine", engine, "--output-dir", folder / "results")
        return run_folder(*options, env={"HOST_TOKEN": "host-token", "HTTP_PROXY": "host-token"})


@pytest.fixture
def seen(probed):
    return read_json(probed / "outputs/train.json")


def test_a_workload_cannot_reach_a_server_on_the_hosts_loopback(seen):
    assert not seen["reaches_host"]


def test_a_workload_cannot_read_a_host_file_variable_or_name(seen):
    assert not seen["reads_host_file"]
    assert "MLPERF_JOB" in str(seen["variables"])
    assert "host-token" not in str(seen["variables"])
    assert os.environ["XDG_CACHE_HOME"] not in str(seen["variables"])
    assert seen["hostname"] == "mlperf"


def test_a_workload_can_write_to_no_input_and_not_to_its_image(seen):
    assert seen["writable"] == ["/tmp/new", "/dev/shm/new"]


def test_a_workload_has_no_capabilities_and_can_gain_none(seen):
    assert (seen["capabilities"], seen["no_new_privileges"]) == (0, 1)


def test_a_filter_refuses_the_system_calls_that_no_workload_needs(probed, seen):
    assert (seen["filtered"], seen["refused"]) == (2, [errno.EPERM] * 3)
    assert set(read_json(probed / "report.json")["engine"]["isolation"].values()) == {True}


def test_training_sees_no_held_out_data_and_evaluation_no_labels(probed, seen):
    assert seen["files"]["/inputs/numbers/train/part"] == "TRAINING"
    assert "HELD-OUT" not in str(seen["files"])
    evaluation = read_json(probed / "outputs/evaluate.json")["files"]
    assert evaluation["/inputs/numbers/heldout/part"] == "HELD-OUT-INPUT"
    assert "/inputs/outputs/train.json" in evaluation
    assert "HELD-OUT-LABEL" not in str(evaluation)
    assert "PRIVATE KEY" not in str(evaluation)


def test_outputs_belong_to_the_caller_and_lose_special_bits(probed):
    status = (probed / "outputs/train.json").stat()
    assert (status.st_uid, status.st_mode & 0o7777) == (os.getuid(), 0o644)


def test_the_report_keeps_the_allowance_apart_from_what_the_host_has(engine, probed, seen):
    report = read_json(probed / "report.json")
    allowance, (host,) = report["steps"][0]["allowance"], report["machine"]["hosts"]
    assert report["engine"]["name"] == engine
    assert seen["shared_memory"] == allowance["shared_memory_bytes"]
    assert (seen["shared_memory"] == 128 * 2**20) == (
        report["engine"]["enforced"]["shared_memory"] == "kernel"
    )
    assert (
        report["machine"]["totals"]["memory_bytes"] == host["memory_bytes"] == psutil.virtual_memory().total
    )
    assert {step["host"] for step in report["steps"]} == {host["id"]}
    if engine == "docker" and report["engine"]["enforced"]["memory"] == "kernel":
        assert allowance["memory_limit_bytes"] == 512 * 2**20


def failing_run(engine, tmp_path, script, **entry):
    token = f"token-{tmp_path.name}-{os.getpid()}"
    registry = small_registry(tmp_path / "registry", script, command=f"python main.py {token}", **entry)
    answer = mlperf("run", "--registry", registry, "--engine", engine, "--output-dir", tmp_path / "results")
    assert answer.code == 1
    assert not list((tmp_path / "results").rglob("provenance.json"))
    assert not processes_with(token)
    return answer.err


def kept_log(tmp_path):
    (log,) = (tmp_path / "results/unfinished").glob("*/run.stdout.log")
    return log.read_text()


def test_a_fifo_among_the_outputs_is_refused(engine, tmp_path):
    assert "The output 'x' is refused" in failing_run(engine, tmp_path, "import os; os.mkfifo('x')")


def test_a_time_out_is_named_and_keeps_the_logs(engine, tmp_path):
    script = "import time; print('started'); time.sleep(600)"
    assert "timed out after 3 s" in failing_run(engine, tmp_path, script, limits={"seconds": 3})
    assert kept_log(tmp_path) == "started\n"


def test_running_out_of_memory_is_named_and_keeps_the_logs(engine, tmp_path):
    script = "import time; print('started'); hog = b'x' * 400_000_000; time.sleep(60)"
    assert "out of memory" in failing_run(engine, tmp_path, script, limits={"memory": "100MiB"})
    assert kept_log(tmp_path) == "started\n"


def test_memory_that_is_in_no_process_counts_too(engine, tmp_path):
    script = """
        import ctypes, os, time
        hidden = ctypes.CDLL(None).memfd_create(b"hidden", 0)
        for _ in range(300):
            os.write(hidden, bytes(2**20))
        time.sleep(20)
    """
    assert "out of memory" in failing_run(engine, tmp_path, script, limits={"memory": "100MiB"})


def test_shared_memory_counts_once_and_a_mapped_file_not_at_all(engine, tmp_path):
    script = """
        import mmap, os, time
        def mapped(path, megabytes, access):
            with open(path, "w+b") as file:
                for _ in range(megabytes):
                    file.write(bytes(2**20))
                    if path.startswith("/out") and file.tell() % 2**24 == 0:
                        os.fsync(file.fileno())
                os.unlink(path)
                return mmap.mmap(file.fileno(), 0, access=access)
        maps = [mapped("/dev/shm/a", 60, mmap.ACCESS_WRITE), mapped("/out/b", 128, mmap.ACCESS_READ)]
        child = os.fork()
        touched = [sum(each[::4096]) for each in maps]
        time.sleep(0.7)
        child and os.wait()
    """
    registry = small_registry(tmp_path / "r", script, limits={"memory": "110MiB", "shared_memory": "100MiB"})
    folder = run_folder("--registry", registry, "--engine", engine, "--output-dir", tmp_path / "results")
    assert read_json(folder / "report.json")["passed"]


def test_shared_memory_that_is_in_no_file_counts(engine, tmp_path):
    script = """
        import mmap, time
        shared = mmap.mmap(-1, 200 * 2**20)
        shared[::4096] = bytes(200 * 256)
        time.sleep(20)
    """
    assert "out of memory" in failing_run(engine, tmp_path, script, limits={"memory": "100MiB"})


def test_folders_nested_without_end_are_refused_and_cleaned_up(engine, tmp_path):
    script = "import os\nfor _ in range(2500): os.mkdir('a'); os.chdir('a')\nos.chmod('.', 0)"
    assert "nested past the limit" in failing_run(engine, tmp_path, script)
    assert not list(scratch_dir().glob("*/out/a"))


def test_the_process_limit_holds(engine, tmp_path):
    script = """
        import threading, time
        for _ in range(200):
            threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        time.sleep(20)
    """
    message = failing_run(engine, tmp_path, script, limits={"processes": 32})
    assert "more than 32 processes" in message or "can't start new thread" in message


def test_a_crash_shows_its_exit_code_and_last_lines(engine, tmp_path):
    message = failing_run(engine, tmp_path, "print('\\x1b[2J the cause'); raise SystemExit(7)")
    assert "exit code 7" in message
    assert "\\x1b[2J the cause" in message


def ends_soon(word):
    """The processes in these tests would sleep for ten minutes."""
    deadline = time.monotonic() + 60
    while processes_with(word) and time.monotonic() < deadline:
        time.sleep(0.2)
    return not processes_with(word)


def test_kill_9_of_the_whole_process_group_ends_the_container_of_an_existing_image(need_engine, tmp_path):
    token, options = f"existing-{os.getpid()}", ["--engine", need_engine("docker")]
    base = small_registry(tmp_path / "base", "")
    [built] = mlperf("build", "--registry", base, *options, "--format", "json").ok().json["images"]
    image = docker.from_env().images.get(built["tag"]).id
    script = f"import os; os.execvp('bash', ['bash', '-c', 'sleep 600; :', '{token}'])"
    registry = small_registry(tmp_path / "registry", script, environment=None, image=image)
    arguments = [*COMMAND, "run", "--registry", registry, *options, "--output-dir", tmp_path / "results"]
    with subprocess.Popen(arguments, env=environment(), start_new_session=True) as command:
        while not processes_with(token):
            assert command.poll() is None
            time.sleep(0.1)
        os.killpg(command.pid, signal.SIGKILL)
    assert ends_soon(token)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_container(engine, tmp_path, stop):
    token = f"token-{tmp_path.name}-{os.getpid()}"
    script = "import subprocess, sys; print('started')\n"
    script += "subprocess.run(['bash', '-c', 'sleep 600; :', sys.argv[1] + '!'])"
    registry = small_registry(tmp_path / "registry", script, command=f"python main.py {token}")
    options = ["--registry", registry, "--engine", engine, "--output-dir", tmp_path / "results"]
    with subprocess.Popen([*COMMAND, "run", *options], env=environment(), stderr=subprocess.PIPE) as command:
        while not processes_with(f"{token}!"):
            assert command.poll() is None, command.stderr.read()
            time.sleep(0.1)
        mlperf("doctor", "--engine", engine)  # which cleans up after dead commands, and not after live ones
        assert processes_with(f"{token}!")
        command.send_signal(stop)
        message = command.stderr.read().decode()
    if stop == signal.SIGINT:
        assert (command.returncode, kept_log(tmp_path)) == (130, "started\n")
        assert "Interrupted" in message
    assert ends_soon(f"{token}!")
    assert not list((tmp_path / "results").rglob("provenance.json"))
