"""One package gives the same bits under each engine."""

import pytest

from support import fresh_cache, mlperf, read_json, run_folder, small_registry

SCRIPT = """
    import json, os, random, sys
    seen = [random.random(), os.urandom(8).hex(), os.cpu_count(), os.getcwd(), sorted(os.environ), sys.argv[1:]]
    seen[4] = [name for name in seen[4] if name not in ("HOSTNAME", "PWD")]  # which Docker adds, and lacks
    json.dump(seen, open("seen.json", "w"))
"""
WORDS = ["two words", "$(date)", "*", "", "'\"\\", "--help"]


@pytest.mark.slow
def test_a_package_is_identical_under_docker_the_sandbox_and_apptainer(need_engine, tmp_path):
    command = ["python", "main.py", *WORDS]
    registry = small_registry(tmp_path / 'a,b:"c"', SCRIPT, command=command, deterministic=["seen.json"])
    options = ["--registry", registry, "--engine", need_engine("apptainer"), "--output-dir", tmp_path / "a"]
    # Apptainer also builds the image, as on a cluster that has no other engine.
    run = run_folder(*options, env=fresh_cache(tmp_path / "my cäche", "packages"), umask=0o077)
    assert read_json(run / "outputs/seen.json")[-1] == WORDS
    mlperf("package", run, "-o", tmp_path / "paper.zip").ok()
    for name in map(need_engine, ("docker", "sandbox", "apptainer")):
        options = ["--engine", name, "--require", "identical", "--output-dir", tmp_path / name]
        mlperf("reproduce", tmp_path / "paper.zip", *options).ok()
        (report,) = (tmp_path / name).rglob("report.json")
        assert read_json(report)["engine"]["name"] == name
