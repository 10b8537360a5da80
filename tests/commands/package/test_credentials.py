"""`package` refuses credentials, and `--anonymous` refuses names. All secrets here are made up."""

import gzip
import io
import json
import random
import string
import zipfile
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from commands.sweep.trainer import call
from mlperf_harness.commands.packages import search
from mlperf_harness.commands.packages.anonymous import refuse_names
from mlperf_harness.commands.packages.credentials import refuse_credentials
from mlperf_harness.formats.errors import CheckError
from support import small_registry


def made_up(count, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=count))


HUB = "hf_" + made_up(34, string.ascii_letters)
GITHUB = "ghp_" + made_up(36)
HEX = made_up(40, "0123456789abcdef")


def refusal(content, name="file", accepted=()):
    try:
        refuse_credentials([(name, content.encode() if isinstance(content, str) else content)], accepted)
    except CheckError as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("@", HUB),
        ("HF_TOKEN=@", HUB),
        ("Authorization: Bearer @", HUB),
        ('{"text": "one\\n@"}', GITHUB),
        ("url = https://@@git.example/lab/code", GITHUB),
        ("@", "github_pat_" + made_up(82)),
        ("@", "glpat-" + made_up(20)),
        ("@", "sk-ant-api03-" + made_up(95)),
        ("@", "sk-" + made_up(20) + "T3BlbkFJ" + made_up(20)),
        ("@", "AIza" + made_up(35)),
        ("id = @", "AKIA" + made_up(16, string.ascii_uppercase + "234567")),
        ("aws_secret_access_key = @", made_up(40)),
        ("export WANDB_API_KEY=@", HEX),
        ('wandb.login(key="@")', HEX),
        ("os.environ['WANDB_API_KEY'] = '@'", HEX),
        ('"os.environ[\\"WANDB_API_KEY\\"] = \\"@\\"\\n",', HEX),
        ("os.environ.setdefault('COMET_API_KEY', '@')", HEX),
        ("os.getenv('API_KEY', '@')", made_up(29)),
        ("os.getenv('API_KEY', default='@')", HEX),
        ("os.getenv('API_KEY') or '@'", HEX),
        ("api_key: str = '@'", HEX),
        ("api_key: Optional[str] = field(default='@')", HEX),
        ("add_argument('--api-key', default='@')", HEX),
        ("add_argument('--api-key', '-k',\n  type=str, help='a key (yours)',\n  default='@')", HEX),
        ("python train.py --api-key @", HEX),
        ("python train.py --comet_api_key '@'", HEX),
        ("login --token @", HEX),
        ("ENV WANDB_API_KEY @", HEX),
        ("KEY=${WANDB_API_KEY:-@}", HEX),
        ("api_key:\n  value: @", HEX),
        ("api_key:\r\n  desc: null\r\n  value: @", HEX),
        ('{"api_key": {"value": "@"}}', HEX),
        ("- name: WANDB_API_KEY\n  value: @", HEX),
        ("db_password: @", HEX),
        ("machine tracker.example login user" + " password @", HEX),
        ('{"username":"me","key":"@"}', HEX[:32]),
        ('{"auths": {"images.example": {"auth": "@"}}}', "bWU6aHVudGVyMnRvbw=="),
        ("-----BEGIN OPENSSH PRIVATE" + " KEY-----\n@", made_up(70)),
        ("@", "xoxb" + "-1234567-1234567-" + made_up(24)),
        ('"remote": "https://me:@@git.example/lab.git"', "hunter2!x"),
        ("postgresql://:@@db.example/runs", "hunter2"),
        ("https://data.example/a.csv?v=1&amp;token=@", "s3cr3t"),
        ("https://data.example/a.csv?sv=2024&sig=@", made_up(44)),
    ],
)
def test_each_format_is_one_finding_with_its_line_and_without_its_secret(template, secret):
    text = "first\n" + template.replace("@", secret, 1) + "\n"
    assert "\n  file:2: " in refusal(text)
    assert secret not in refusal(text)
    assert refusal(text, accepted=["file:2"]) == ""


@pytest.mark.parametrize(
    "text",
    [
        f"sha256:{HEX}{HEX[:24]} commit {HEX}",
        "data:image/png;base64," + made_up(200_000, string.ascii_letters + string.digits + "+/"),
        'token = os.environ["HF_TOKEN"]; api_key = settings.default_api_key; PAD_TOKEN = "<pad>"',
        "https://user:${PASSWORD}@host.example https://{user}:{password}@host.example ftp://user:password@host",
        'f"https://host.example/a?token={token}" "https://host.example/?token=%s" https://host.example/?token=$KEY',
        "ssh://git@git.example:22/a http://host.example:8080/user@example.org https://host.example/?max_tokens=100",
        "guide ACCAGTTGCAGGTCATTGCA peptide ASIALKQMNDERTYGHLKPW APEXOPTIMIZERS",
        f"export HF_TOKEN=hf_{'x' * 34} ghp_{'X' * 36} HF_TOKEN=YOUR_HF_TOKEN_GOES_HERE_123",
        "AKIAIOSFODNN7EXAMPLE aws_secret_access_key = 'wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY'",
        "['api_key', 'resnet50_learning_rate'] --api-key $KEY --api-key --resnet50-weights-v2",
        f"--pad-token reserved_special_token_250\napi_key:\n  value: null\ncommit:\n  value: {HEX}",
        f"add_argument('--api-key'); add_argument('--commit', default='{HEX}')",
    ],
    ids=range(12),
)
def test_hashes_images_and_placeholders_are_no_credentials(text):
    assert refusal(text) == ""


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.py", text)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("save", "place"),
    [
        (lambda text: text.encode("utf-16"), "file:2"),
        (lambda text: b"\x80\x04\0\xff" + text.encode(), "file:2"),
        (lambda text: gzip.compress(text.encode()), "file:2"),
        (lambda text: gzip.compress(text.encode())[:-6], "file:2"),
        (zipped, "file/inner.py:2"),
    ],
)
def test_a_credential_is_found_however_its_file_was_saved(save, place):
    assert f"{place}: Hugging Face" in refusal(save(f"{'padding ' * 50}\r\n{HUB}\r\n"))


@given(st.integers(0, len(zipped(HUB)) - 1), st.binary(min_size=1, max_size=4))
def test_a_damaged_archive_is_searched_as_far_as_it_goes(place, damage):
    whole = zipped(HUB)
    assert "GitHub" in refusal(whole[:place] + damage + whole[place + len(damage) :] + GITHUB.encode())


def test_what_an_archive_unpacks_to_is_limited_and_that_is_said(monkeypatch, caplog):
    monkeypatch.setattr(search, "_MOST_UNPACKED", search.BLOCK)
    caplog.set_level("INFO", "mlperf_harness")
    assert refusal(gzip.compress(bytes(3 * search.BLOCK) + HUB.encode(), 9)[:-8]) == ""
    assert "Only the first 4.0 MiB of what file unpacks to was searched." in caplog.messages


@pytest.mark.parametrize("before", [search.BLOCK - 2**16 + shift for shift in (-1, 0, 1, 2**16 - 9, 2**16)])
def test_a_match_at_the_edge_of_a_block_is_found_once_on_its_line(before):
    hits = search.search(
        "file", b"\n" * before + HUB.encode() + b"\n" * 2**17, search.any_of([search.literal(HUB.encode())])
    )
    assert [hit.line for hit in hits] == [before + 1]


def test_a_secret_in_a_name_is_found_and_not_repeated():
    assert "Hugging Face" in refusal("", name=f"outputs/{HUB}.txt")
    assert HUB not in refusal("", name=f"outputs/{HUB}.txt")


def test_accepting_a_line_does_not_accept_its_second_secret():
    assert "file:1#2: GitHub" in refusal(f"{HUB} {GITHUB}", accepted=["file:1"])
    assert refusal(f"{HUB} {GITHUB}", accepted=["file:1", "file:1#2"]) == ""


def test_code_variables_logs_and_outputs_are_refused_until_each_finding_is_accepted(tmp_path):
    secrets = [HUB, GITHUB, "ghp_" + made_up(36, seed=1), "ghp_" + made_up(36, seed=2)]
    script = f"""
        TOKEN = "{secrets[0]}"
        print("start"); print("{secrets[1][::-1]}"[::-1])
        open("state.bin", "wb").write(bytes(9) + b"{secrets[2][::-1]}"[::-1])
    """
    registry = small_registry(tmp_path / "registry", script, env={"ACCESS": secrets[3]})
    call("run", "--registry", registry, "--output-dir", tmp_path / "results").ok()
    command = ["package", tmp_path / "results", "-o", tmp_path / "p.zip"]
    for options in ([], ["--dry-run"], ["--anonymous"]):
        refused = call(*command, *options, "--format", "json")
        assert refused.code == 1
        assert [secret for secret in secrets if secret in refused.out + refused.err] == []
    places = [line.split(": ")[0].strip() for line in refused.json["error"]["message"].splitlines()[1:]]
    files = ["recipe/code/main.py", "logs/run.stdout.log", "outputs/state.bin", "recipe/recipe.json"]
    assert ([place.split(":")[0] for place in places], places[0]) == (files, "recipe/code/main.py:2")
    accepted = [word for place in places for word in ("--accept-credential", place)]
    assert (call(*command, *accepted[:-2]).code, (tmp_path / "p.zip").exists()) == (1, False)
    call(*command, *accepted[:4], *accepted[6:], "--withhold", "state.bin").ok()


def test_storage_results_are_searched_too(tmp_path):
    run = tmp_path / "closed/Acme/results/box/training/unet3d/run/20250101_000000"
    (run / "dlio_config").mkdir(parents=True)
    (run / "summary.json").write_text(json.dumps({"num_hosts": 1, "num_accelerators": 1, "metric": {}}))
    (run / "dlio_config/config.yaml").write_text(f"workload:\n  secret_access_key: {made_up(40)}\n")
    refused = call("package", tmp_path / "closed", "--edition", "2.0", "-o", tmp_path / "p.zip")
    assert (refused.code, "dlio_config/config.yaml:2" in refused.err) == (1, True)


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "http://127.0.0.1:9/a.csv?token=" + "s3cr3t"},
        {
            "files": [
                {
                    "name": "a",
                    "sha256": "a" * 64,
                    "bytes": 1,
                    "sources": [{"url": "http://127.0.0.1:9/a?v=1&X-Amz-Signature=" + "s3cr3t"}],
                }
            ]
        },
        {"url": "http://me:s3cr3t" + "@127.0.0.1:9/a.csv"},
    ],
)
def test_an_address_with_a_secret_reaches_no_lock_and_no_run(entry, tmp_path):
    registry = small_registry(tmp_path / "registry", "", datasets=["table"])
    (registry / "datasets.yaml").write_text(json.dumps({"datasets": {"table": entry}}))
    pinning = [["lock"]] if "url" in entry else []
    for command in (*pinning, ["run", "--output-dir", tmp_path / "results"]):
        answer = call(*command, "--registry", registry)
        assert (answer.code, "datasets.yaml:1" in answer.err, "s3cr3t" in answer.err) == (2, True, False)
    assert not list(tmp_path.rglob("*.data.json"))


def test_a_token_that_is_declared_public_may_be_signed(tmp_path):
    registry = small_registry(tmp_path / "registry", "", datasets=["table"])
    file = {
        "name": "a",
        "sha256": "a" * 64,
        "bytes": 1,
        "sources": [{"url": "https://127.0.0.1:9/a?sig=" + "all"}],
    }
    (registry / "datasets.yaml").write_text(
        json.dumps({"datasets": {"table": {"files": [file], "public_token": True}}})
    )
    assert "a?sig=" in call("run", "--registry", registry, "--dry-run").ok().out


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ("data/root/x, ./root/y and https://host.example/root/", False),
        ("/root/work", True),
        ("saved to '/root/work'", True),
        ("1 2 0:3 /disk/my\\040lab/mlperf-edu/scratch /out rw", True),
        ("/disk/other/mlperf-edu", False),
    ],
)
def test_the_home_folder_and_a_cache_outside_it_are_names(text, is_refused, monkeypatch):
    monkeypatch.setenv("HOME", "/root")
    monkeypatch.setenv("XDG_CACHE_HOME", "/disk/my lab")
    with pytest.raises(CheckError, match="on line 2") if is_refused else nullcontext():
        refuse_names([("outputs/notes.txt", f"first\n{text}".encode())])


def test_anonymous_finds_a_name_at_the_end_of_a_large_output(tmp_path):
    home = tmp_path / "home"
    script = (
        f'file = open("large.bin", "wb"); file.seek(2**28); file.write(b"{str(home)[::-1]}"[::-1] + b"/data")'
    )
    registry = small_registry(tmp_path / "registry", script)
    made = call("run", "--registry", registry, "--output-dir", tmp_path / "results", "--format", "json").ok()
    refused = call("package", tmp_path / "results", "--anonymous", "--dry-run", env={"HOME": home})
    Path(made.json["runs"][0]["path"], "outputs/large.bin").unlink()
    assert (refused.code, "outputs/large.bin holds" in refused.err) == (1, True)
