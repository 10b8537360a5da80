"""What `verify` accepts and refuses, on real runs."""

import base64
import getpass
import json
import os
import socket
import subprocess

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

from mlperf_harness.host.keys import load_trust, own_key_path
from mlperf_harness.results.verify import verify
from support import ROOT, copy_run, edit_json, mlperf, open_run, read_json, run_folder, sign_afresh


@pytest.fixture(scope="module")
def resnet(min_run):
    return min_run("resnet-fashion-train")


def faults(folder):
    return [
        (f.values.get("change"), f.values.get("file"))
        for f in verify(folder, load_trust()).findings
        if f.blocking
    ]


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_a_fresh_run_verifies_and_is_not_changed_by_the_check(resnet):
    before = {path: path.stat().st_mtime_ns for path in resnet.rglob("*")}
    assert mlperf("verify", resnet, "--format", "json").ok().json["passed"]
    assert {path: path.stat().st_mtime_ns for path in resnet.rglob("*")} == before
    assert own_key_path().stat().st_mode & 0o777 == 0o600


def test_changing_one_byte_of_any_signed_file_fails(resnet, tmp_path):
    folder = copy_run(resnet, tmp_path)
    signed = [
        p for p in files_of(folder) if p.name not in ("provenance.json", "verification.json", "grade.json")
    ]
    assert len(signed) > 20
    for path in signed:
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]) if content else b"\0")
        assert faults(folder), path
        if path.name != "signer.pem":
            assert faults(folder) == [("changed", path.relative_to(folder).as_posix())]
        path.write_bytes(content)
    assert not faults(folder)


def test_removing_any_file_fails(quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    for path in files_of(folder):
        path.rename(tmp_path / "aside")
        assert faults(folder), path
        assert faults(folder.parent), f"without {path.name}, the run hides in a folder of runs"
        (tmp_path / "aside").rename(path)


def test_changed_missing_and_extra_files_are_all_listed(quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    (folder / "report.csv").write_text("other")
    (folder / "outputs/weights.bin").unlink()
    (folder / "logs/grade.json").write_text("{}")
    (folder / "report.html").rename(tmp_path / "page")
    (folder / "report.html").symlink_to(tmp_path / "page")
    os.mkfifo(folder / "pipe")
    assert set(faults(folder)) == {
        ("changed", "report.csv"),
        ("missing", "outputs/weights.bin"),
        ("extra", "logs/grade.json"),
        ("irregular", "report.html"),
        ("irregular", "pipe"),
    }
    assert mlperf("verify", folder).code == 1


def test_the_derived_files_are_never_believed(quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    (folder / "verification.json").write_text('{"passed": false}')
    assert not faults(folder)


def test_an_unknown_key_is_named_with_the_command_that_trusts_it(quick_run, tmp_path):
    stranger, signer = {"XDG_CONFIG_HOME": tmp_path}, open_run(quick_run).sealed.signed.fingerprint
    answer = mlperf("verify", quick_run, env=stranger)
    assert answer.code == 1
    assert f"Intact, but signed by an unknown key, {signer}" in answer.out
    assert "mlperf key trust" in answer.out
    mlperf("verify", quick_run, "--signer", signer, env=stranger).ok()
    mlperf("key", "trust", quick_run, "--name", "First Author", env=stranger).ok()
    assert "The signer is First Author" in mlperf("verify", quick_run, env=stranger).ok().out


def test_naming_a_signer_excludes_even_your_own_key(quick_run):
    assert mlperf("verify", quick_run, "--signer", "SHA256:" + "A" * 43).code == 1


def test_a_forged_keyid_earns_no_trust(quick_run, tmp_path):
    folder = sign_afresh(copy_run(quick_run, tmp_path))
    trusted = open_run(quick_run).sealed.signed.fingerprint
    edit_json(folder / "provenance.json", lambda envelope: envelope["signatures"][0].update(keyid=trusted))
    assert not verify(folder, load_trust()).passed


def test_checking_nothing_is_not_a_yes(tmp_path):
    answer = mlperf("verify", tmp_path, "--format", "json")
    assert (answer.code, answer.json["passed"]) == (2, False)


def test_an_encrypted_openssh_key_signs_under_its_ssh_fingerprint(tool, quick_registry, tmp_path):
    key = tmp_path / "id_ed25519"
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "sesame", "-f", key], check=True)
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", f"{key}.pub"], text=True).split()[1]
    options = ("--registry", quick_registry, "--output-dir", tmp_path / "results")
    locked = mlperf("run", *options, "--key", key)
    assert (locked.code, "MLPERF_KEY_PASSPHRASE" in locked.err) == (2, True)
    folder = run_folder(*options, env={"MLPERF_KEY": key.read_text(), "MLPERF_KEY_PASSPHRASE": "sesame"})
    mlperf("verify", folder, "--signer", fingerprint).ok()


def test_cosign_accepts_the_envelope(tool, resnet):
    command = [
        tool("cosign"),
        "verify-blob-attestation",
        "--key",
        "signer.pem",
        "--signature",
        "provenance.json",
    ]
    command += ["--type", "slsaprovenance1", "--private-infrastructure"]
    assert subprocess.run([*command, "report.json"], cwd=resnet).returncode == 0
    assert subprocess.run([*command, "grade.json"], cwd=resnet).returncode != 0


def test_securesystemslib_accepts_the_envelope(resnet):
    document = read_json(resnet / "provenance.json")
    keyid = document["signatures"][0]["keyid"]
    key = SSlibKey.from_crypto(load_pem_public_key((resnet / "signer.pem").read_bytes()), keyid=keyid)
    assert list(Envelope.from_dict(document).verify([key], 1)) == [keyid]


def test_the_statement_names_the_image_lock_code_data_recipe_and_machine(resnet):
    statement = json.loads(base64.b64decode(read_json(resnet / "provenance.json")["payload"]))
    definition, report = statement["predicate"]["buildDefinition"], read_json(resnet / "report.json")
    named = {entry["name"]: entry["digest"]["sha256"] for entry in definition["resolvedDependencies"]}
    assert {name.partition("/")[0] for name in named} == {"image", "lock", "code", "dataset", "recipe"}
    assert f"sha256:{named['image']}" == report["image"]["digest"]
    assert definition["internalParameters"]["machine"] == report["machine"]


def test_no_result_file_names_the_host_its_user_or_its_paths(quick_registry, tmp_path):
    folder = run_folder(
        "--registry", quick_registry, "--output-dir", tmp_path, env={"PRIVATE": "a-private-value"}
    )
    text = "\n".join(path.read_text() for path in files_of(folder))
    text += base64.b64decode(read_json(folder / "provenance.json")["payload"]).decode()
    secrets = [
        tmp_path.parent.name,
        quick_registry.name,
        str(ROOT),
        os.environ["XDG_CACHE_HOME"],
        "a-private-value",
    ]
    secrets += [f'"{socket.gethostname()}"', f'"{getpass.getuser()}"', f"{os.path.expanduser('~')}/"]  # noqa: PTH111
    assert [secret for secret in secrets if secret in text] == []
