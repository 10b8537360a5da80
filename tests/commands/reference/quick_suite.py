"""A suite whose runs take a moment: `probe` trains and is scored on held-out labels, `server` serves it."""

import functools
import hashlib
import io
import json
import shutil
import textwrap
from contextlib import redirect_stderr, redirect_stdout

from mlperf_harness.cli.main import invoke
from support import Answer, edit_yaml, small_registry

PROGRAM = """
    import json, os, random, sys, time

    def save(path, values):
        header = str({"descr": "|u1", "fortran_order": False, "shape": (len(values),)}).ljust(117) + "\\n"
        open(path, "wb").write(b"\\x93NUMPY\\x01\\x00\\x76\\x00" + header.encode() + bytes(values))

    job = json.load(open(os.environ["MLPERF_JOB"]))
    step, started = job["step"], time.perf_counter()
    print(json.dumps({"mlperf": "begin", "span": step}))
    if job["params"].get("crash_at_seed") == job["seed"]:
        sys.exit("told to crash")
    if step == "train":
        threshold = 500 + job["params"]["error"] + random.Random(job["seed"]).randrange(4)
        open("/out/model.txt", "w").write(str(threshold))
    else:
        folder = job["checkpoint"] if step == "serve" else job["earlier_outputs"]
        threshold = int(open(folder + "/model.txt").read())
        numbers = open("/inputs/numbers/heldout/numbers.txt").read().split()
        save("/out/predictions.npy", [int(number) >= threshold for number in numbers])
    print(json.dumps({"mlperf": "end", "span": step, "seconds": time.perf_counter() - started, "items": 1}))
"""
PREPARE = """
    import os

    numbers = open("/inputs/numbers/numbers.txt").read()
    for part in ("heldout", "labels"):
        os.mkdir("/out/" + part)
    open("/out/heldout/numbers.txt", "w").write(numbers)
    header = str({"descr": "|u1", "fortran_order": False, "shape": (1000,)}).ljust(117) + "\\n"
    labels = bytes(int(number) >= 500 for number in numbers.split())
    open("/out/labels/labels.npy", "wb").write(b"\\x93NUMPY\\x01\\x00\\x76\\x00" + header.encode() + labels)
"""
SEEDS = [0, 1, 2]
VALUES = [0.947, 0.949, 0.95]
"""The accuracy at each seed: 1 - (error + a draw from 0 to 3) / 1000."""
APPROVAL = {
    "decision": "approved",
    "by": "Test fixture",
    "date": "2026-01-02",
    "link": "https://example.org/1",
}


def call(*arguments):
    """The real command, without the cost of starting a process."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = invoke([str(argument) for argument in arguments])
    return Answer(code, out.getvalue(), err.getvalue())


def _common(span, **bounds):
    budget = {"runtime_budget_seconds": 600}
    return {
        "environment": "environment.yml",
        "code": ["main.py"],
        "scenario": "offline",
        "public": {"status": "systems-only", "rationale": "How fast is a threshold?"},
        "backend_policy": {"reference": "Python"},
        "datasets": ["numbers"],
        "profiles": {
            "min": {"data_mode": "tiny", "params": {"error": 200}, **budget},
            "max": {"data_mode": "real", "params": {"error": 50}, **budget},
        },
        "metrics": {
            "top1": {"scorer": "top1", "file": "predictions.npy", "labels": "labels.npy", **bounds},
            "speed": {"scorer": "rate", "key": span, "kind": "performance"},
        },
    }


def make_suite(folder):
    def step(name):
        evaluates = name != "train"
        return {
            "name": name,
            "command": "python main.py",
            "reads": ["heldout"] * evaluates,
            "evaluation": evaluates,
        }

    prose = ("backend", "machine_class", "dataset_mode", "artifact_policy", "rerun_policy")
    protocol = {"profile": "max", "seeds": SEEDS, "aggregation": "median"} | {f: f"The {f}." for f in prose}
    small_registry(
        folder,
        PROGRAM,
        **_common("train", at_least=0.6),
        starter=True,
        steps=[step("train"), step("evaluate")],
        deterministic=["model.txt", "predictions.npy"],
        quality_target={"metric": "top1", "reference_protocol": protocol},
    )
    server = _common("serve", at_least=0.7) | {
        "steps": [step("serve")],
        "shared_checkpoint": {"workload": "probe", "files": ["model.txt"], "artifact_policy": "Kept."},
        "quality_dependency": "probe",
        "deterministic": ["predictions.npy"],
    }
    edit_yaml(folder / "workloads.yaml", lambda document: document["workloads"].update(server=server))
    (folder / "prepare.py").write_text(textwrap.dedent(PREPARE))
    content = " ".join(map(str, range(1000))).encode()
    (folder / "numbers.txt").write_bytes(content)
    dossier = {
        "source": "The whole numbers",
        "license_status": "bundled-project-asset",
        "public_release_status": "public-ok-bundled",
        "path": "numbers.txt",
        "prepare": "prepare.py",
        "files": [
            {"name": "numbers.txt", "sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
        ],
    }
    (folder / "datasets.yaml").write_text(json.dumps({"datasets": {"numbers": dossier}}, indent=1))
    return folder


REMOVE = object()


def put(document, path, value):
    """Set, or with REMOVE delete, the field at a dotted path."""
    *parents, last = (int(part) if part.isdigit() else part for part in path.split("."))
    for parent in parents:
        document = document[parent]
    if value is REMOVE:
        document.pop(last, None)
    else:
        document[last] = value


def change(registry, changes, file="workloads"):
    edit_yaml(registry / f"{file}.yaml", lambda whole: [put(whole[file], *item) for item in changes.items()])


def copy_suite(registry, folder):
    return shutil.copytree(registry, folder / "registry")


def public_suite(tmp_path_factory):
    """The suite after its promotion, with real evidence, and the folder of its reference runs. Shared."""
    return _promoted(tmp_path_factory.getbasetemp() / "public-suite")


@functools.cache
def _promoted(folder):
    registry = make_suite(folder / "registry")
    answer = call("reference", "--registry", registry, "--output-dir", folder / "runs", "--format", "json")
    formula = answer.ok().json["references"][0]["formula"]
    promotion = {
        "probe.public.status": "score-bearing",
        "probe.quality_target.value": formula["target"],
        "probe.quality_target.target_basis": "reference_runs",
        "probe.quality_target.reference_runs": len(SEEDS),
        "probe.metrics.top1.tolerance": formula["tolerance"],
        "server.public.status": "performance-bearing",
    }
    change(registry, promotion)
    return registry, folder / "runs"


def measured_suite(tmp_path_factory):
    """The public suite with the spread of `server` stored, and the folder of that validation's runs. Shared."""
    return _measured(public_suite(tmp_path_factory)[0], tmp_path_factory.getbasetemp() / "measured-suite")


@functools.cache
def _measured(public, folder):
    registry = copy_suite(public, folder)
    # A size stands in for the speed, so that the spread does not depend on the machine's load.
    size = {"scorer": "file_bytes", "file": "predictions.npy", "kind": "performance"}
    change(registry, {"server.metrics.speed": size})
    call("validate", "release", "-w", "server", "--registry", registry, "--output-dir", folder / "runs").ok()
    return registry, folder / "runs"
