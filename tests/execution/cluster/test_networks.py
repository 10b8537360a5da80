"""Clusters of several hosts, each a network namespace of the test's own, behind the documented certificate."""

import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from commands.segments.training import SEGMENTS, make_training, run_training
from commands.sweep.trainer import SCRIPT, call, runs_in, trainer, until, weights
from mlperf_harness.trust.stages import Chain
from support import COMMAND, ROOT, environment, fresh_cache, mlperf, open_run, read_json

pytestmark = pytest.mark.slow
SWEEP = {"axes": {"width": [2, 4]}, "seeds": [0, 1], "params": {"pause": 1.0}}
HUB = "10.19.0.1"
SLURM = """
ClusterName=test
SlurmctldHost={host}({hub})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName={host} NodeAddr={hub} CPUs=16 RealMemory=64000
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:2 State=UP
"""


class Network:
    """A hub with a bridge, and hosts that are plugged into it. Nothing here reaches the machine's own network."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.prefix = folder, stack, f"mlperf-{secrets.token_hex(4)}"
        self.variables = {
            "DASK_CONFIG": mlperf("key", "cluster", folder / "tls.yaml", "--format=json").json["path"]
        }
        self._add("hub")
        self.ip(
            "hub", "link add bridge0 type bridge", f"addr add {HUB}/24 dev bridge0", "link set bridge0 up"
        )
        self.ip("hub", "route add default dev bridge0")  # by which Dask finds a host's own address

    def _add(self, host):
        subprocess.run(["ip", "netns", "add", f"{self.prefix}-{host}"], check=True)
        self.stack.callback(subprocess.run, ["ip", "netns", "delete", f"{self.prefix}-{host}"])
        self.ip(host, "link set lo up")

    def ip(self, host, *commands):
        for command in commands:
            subprocess.run(["ip", "-n", f"{self.prefix}-{host}", *command.split()], check=True)

    def plug_in(self, host, number):
        self._add(host)
        self.ip("hub", f"link add to-{host} type veth peer name eth0 netns {self.prefix}-{host}")
        self.ip("hub", f"link set to-{host} master bridge0 up")
        self.ip(host, f"addr add 10.19.0.{number}/24 dev eth0", "link set eth0 up")

    def start(self, host, name, *command, **variables):
        log = self.stack.enter_context((self.folder / f"{name}.log").open("w"))
        process = subprocess.Popen(
            ["nsenter", f"--net=/run/netns/{self.prefix}-{host}", *map(str, command)],
            env=environment(**self.variables | variables),
            stdout=log,
            stderr=log,
            cwd=self.folder,
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def run(self, *command, **variables):
        code = self.start("hub", "command", *command, **variables).wait(300)
        return code, self.log("command")

    def scheduler(self, **variables):
        self.start(
            "hub", "scheduler", sys.executable, "-m", "dask", "scheduler", "--no-dashboard", **variables
        )
        return until(lambda: re.search(r"Scheduler at: +(\S+)", self.log("scheduler")), "the scheduler")[1]


@pytest.fixture
def network(tmp_path, need_root, tool):
    need_root("to make network namespaces"), tool("ip")
    with ExitStack() as stack:
        yield Network(tmp_path, stack)


@pytest.fixture
def sweep(tmp_path):
    """The command of a sweep, and a check that it gave the weights that it gives on this machine."""
    script = SCRIPT.replace("time.sleep(", 'open("started", "w").close(); time.sleep(')
    command = ["run", "--profile", "pro", "--registry", trainer(tmp_path / "own/registry", SWEEP, script)]
    call(*command, "--output-dir", tmp_path / "own/near").ok()

    def check():
        assert weights(tmp_path / "own/far") == weights(tmp_path / "own/near")
        assert {run.report.engine.name for run in runs_in(tmp_path / "own/far")} == {"sandbox"}

    return [*command, "--output-dir", tmp_path / "own/far"], check


@pytest.fixture
def replay(tmp_path):
    """The command that replays a training, and a check that its segments went out at once and were all equal."""
    training = make_training(tmp_path / "own/training")
    with (training / "main.py").open("a") as script:
        script.write("import time; Path('started').touch(); time.sleep(1)\n")
    original = run_training(training).ok().json["runs"][0]["path"]

    def check():
        [statement] = tmp_path.glob("own/far/reproduction-*/reproduction.json")
        [result] = read_json(statement)["results"]
        assert (result["verdict"], result["segments"][0]["equal"]) == ("identical", [1, 2, 3, 4, 5])
        [rerun] = tmp_path.glob("own/far/long-*")
        assert SEGMENTS in [[one.name for one in ready] for ready in Chain(open_run(rerun).recipe).rounds()]

    return ["reproduce", original, "--output-dir", tmp_path / "own/far"], check


@pytest.fixture(params=["sweep", "replay"])
def work(request):
    return request.getfixturevalue(request.param)


def test_work_over_tls_outlasts_a_worker_that_is_cut_off(network, work, tmp_path):
    network.variables["DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP"] = "11s"  # the least that Dask takes
    address, (command, check) = network.scheduler(), work
    assert address == f"tls://{HUB}:8786"
    for number, host in enumerate("ab", 2):
        network.plug_in(host, number)
        (tmp_path / host).mkdir()
    for host, other in ("ab", "ba"):
        hide = f'for folder in own {other}; do mount -t tmpfs none $folder; done; exec "$@"'
        worker = [sys.executable, "-m", "dask", "worker", address, "--no-nanny", "--local-directory", host]
        own = fresh_cache(tmp_path / host, "packages")
        network.start(host, host, "unshare", "--mount", "sh", "-ec", hide, "sh", *worker, **own)
    until(lambda: all("Registered to" in network.log(host) for host in "ab"), "the workers")
    arguments = [*COMMAND, *command, "--scheduler", address]
    submitter = network.start("hub", "submitter", *arguments, XDG_CACHE_HOME=tmp_path / "own/cache")
    marker = until(
        lambda: next(tmp_path.glob("[ab]/mlperf-edu/scratch/*/out/started"), None), "a run", submitter
    )
    network.ip(
        "hub", f"link set to-{marker.relative_to(tmp_path).parts[0]} nomaster"
    )  # packets vanish in silence
    assert submitter.wait(300) == 0, network.log("submitter")
    check()
    assert "Remove worker" in network.log("scheduler")

    stranger = mlperf("key", "cluster", tmp_path / "stranger.yaml", "--format=json").json["path"]
    code, said = network.run(*arguments[:-3], tmp_path / "none", *arguments[-2:], DASK_CONFIG=stranger)
    assert (code, "do not accept each other's certificate" in said) == (3, True), said


def test_a_scheduler_that_listens_everywhere_is_refused_even_through_loopback(network, tmp_path):
    network.variables.clear()
    network.scheduler()
    command = ["run", "--registry", trainer(tmp_path / "r"), "--scheduler", "tcp://127.0.0.1:8786"]
    code, said = network.run(*COMMAND, *command)
    assert (code, "listens at tcp://0.0.0.0:8786 is neither on loopback" in said) == (2, True), said


def test_the_documented_script_runs_work_on_slurm(network, work, tool, tmp_path):
    host, (command, check) = os.uname().nodename.partition(".")[0], work
    (tmp_path / "slurm.conf").write_text(SLURM.format(host=host, hub=HUB, folder=tmp_path))
    (tmp_path / "munge.key").touch(0o600)
    (tmp_path / "munge.key").write_bytes(os.urandom(64))
    network.variables["SLURM_CONF"] = tmp_path / "slurm.conf"
    files = [f"--{name}-file={tmp_path}/munge.{name}" for name in ("key", "pid", "seed")]
    network.start(
        "hub", "munge", tool("munged"), "--foreground", "--force", f"--socket={tmp_path}/munge.socket", *files
    )
    until((tmp_path / "munge.socket").exists, "munge")
    for daemon in ("slurmctld", "slurmd"):
        (tmp_path / {"slurmctld": "state", "slurmd": "spool"}[daemon]).mkdir()
        network.start("hub", daemon, tool(daemon), "-D")
    until(
        lambda: "idle\n" in network.run("sinfo", "--noheader", "--format=%T")[1] or time.sleep(1), "the node"
    )
    page = (ROOT / "docs/clusters.md").read_text()
    (tmp_path / "on_slurm.py").write_text(re.search(r"## Slurm.*?```python\n(.*?)```", page, re.DOTALL)[1])
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # noqa: PTH120
    code, said = network.run(sys.executable, "on_slurm.py", *command, PATH=path)
    until(lambda: not network.run("squeue", "--noheader")[1] or time.sleep(1), "the jobs' end")
    assert code == 0, said
    check()
    logs = [" ".join(log.read_text().split()) for log in tmp_path.glob("slurm-*.out")]
    assert sum(f"Start worker at: tls://{HUB}" in log for log in logs) >= 2
