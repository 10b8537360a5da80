"""A package is a stranger's file, and may have passed through other people's zip tools."""

import resource
import stat
import struct
import unicodedata
import warnings
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.host.keys import load_trust
from mlperf_harness.results.unzip import unzip_package
from mlperf_harness.results.verify import verify
from support import copy_run, edit_json, mlperf, open_run, sign_afresh


def members(package):
    with zipfile.ZipFile(package) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


def write_zip(path, entries):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        warnings.catch_warnings(action="ignore"),
    ):
        for name, content in entries:
            archive.writestr(name, content)
    return path


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20,) * 2)


def refusal(package, command="verify"):
    answer = mlperf(command, package, cwd=package.parent, preexec_fn=capped, env={"OPENBLAS_NUM_THREADS": 1})
    assert answer.code == 2, answer.err
    return answer.err


def link_entry():
    entry = zipfile.ZipInfo("data/link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("../escaped", "would escape"),
        ("/escaped", "would escape"),
        ("__MACOSX/../../escaped", "would escape"),
        ("a/" * 100 + "deep", "unusable name"),
        ("data\\..\\..\\escaped", "would escape"),
        (link_entry(), "is a link"),
        ("bagit.txt", "duplicate name"),
        ("bagit.txt/inside", "both a file and a folder"),
    ],
    ids=str,
)
def test_an_unsafe_member_is_refused(quick_package, tmp_path, extra, cause):
    assert cause in refusal(
        write_zip(tmp_path / "p.zip", [*members(quick_package), (extra, b"x")]), "reproduce"
    )


def test_a_zip_bomb_is_refused_before_anything_is_written(quick_package, tmp_path):
    write_zip(tmp_path / "p.zip", members(quick_package))
    with (
        zipfile.ZipFile(tmp_path / "p.zip", "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("data/x", "w") as member,
    ):
        for _ in range(300):
            member.write(bytes(2**20))
    assert "oversized" in refusal(tmp_path / "p.zip")


def test_a_table_of_contents_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "p.zip").open("wb") as file:
        file.seek(2**30)
        file.write(struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, 2**30, 0, 0))
    assert "more than the limit of 250,000 members" in refusal(tmp_path / "p.zip")


def test_a_file_that_is_no_zip_or_half_of_one_is_named(quick_package, tmp_path):
    (tmp_path / "p.zip").write_bytes(quick_package.read_bytes()[:5000])
    assert "not a zip archive, or is damaged" in refusal(tmp_path / "p.zip")


def test_an_unknown_format_version_asks_for_an_upgrade(quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    edit_json(
        folder / "recipe/recipe.json", lambda recipe: recipe.update(schema="mlperf-edu/recipe/99", novel=1)
    )
    answer = mlperf("reproduce", sign_afresh(folder), cwd=tmp_path)
    assert (answer.code, "mlperf-edu/recipe/99" in answer.err, "Upgrade" in answer.err) == (2, True, True)


@pytest.mark.parametrize(
    "wish",
    [
        {"network": "host"},
        {"privileged": True},
        {"mounts": ["/etc"]},
        {"code": {"../../outside": {"sha256": "0" * 64}}},
        {"steps": [{"name": "run", "command": ["true"], "reads": ["labels"]}]},
        {"steps": [{"name": "../run", "command": ["true"]}]},
        {"env": {"A": "b\0--bind\0/\0/host"}},
        {
            "inputs": [
                {
                    "id": "x",
                    "dossier": {},
                    "files": [
                        {"name": "x", "sha256": "0" * 64, "bytes": 1, "sources": [{"url": "file:///x/y"}]}
                    ],
                }
            ]
        },
    ],
    ids=lambda wish: next(iter(wish)),
)
def test_a_recipe_cannot_ask_for_more_than_a_container(quick_run, tmp_path, wish):
    folder = copy_run(quick_run, tmp_path)
    edit_json(folder / "recipe/recipe.json", lambda recipe: recipe.update(wish))
    answer = mlperf("reproduce", sign_afresh(folder), cwd=tmp_path)
    assert (answer.code, "recipe.json is not valid" in answer.err) == (2, True)


def test_a_recipe_is_fetched_over_https_alone_and_a_dry_run_lists_its_addresses(quick_run, tmp_path):
    sources = [{"url": "http://127.0.0.1:9/plain"}, {"url": "https://127.0.0.1:9/secure"}]
    item = {
        "id": "x",
        "dossier": {},
        "files": [{"name": "x", "sha256": "0" * 64, "bytes": 1, "sources": sources}],
    }
    folder = copy_run(quick_run, tmp_path)
    edit_json(folder / "recipe/recipe.json", lambda recipe: recipe.update(inputs=[item]))
    forecast = (
        mlperf("reproduce", sign_afresh(folder), "--dry-run", "--format", "json", cwd=tmp_path).ok().json
    )
    assert forecast["datasets"][0]["files"][0]["addresses"] == ["https://127.0.0.1:9/secure"]
    assert forecast["expected_seconds"] == open_run(folder).report.performance.seconds
    assert not (tmp_path / "results").exists()


def test_a_package_zipped_again_by_finder_verifies(quick_package, tmp_path):
    entries = [
        (unicodedata.normalize("NFD", f"my paper/{name}"), content)
        for name, content in members(quick_package)
    ]
    litter = [("my paper/", b""), ("my paper/data/.DS_Store", b"x"), ("__MACOSX/my paper/._bagit.txt", b"x")]
    assert any("e\u0301" in name for name, _ in entries)
    assert verify(write_zip(tmp_path / "p.zip", [*litter, *entries]), load_trust()).passed


def test_a_package_zipped_again_by_powershell_reproduces(quick_package, tmp_path):
    entries = [(name.replace("/", "\\"), content) for name, content in members(quick_package)]
    package = write_zip(tmp_path / "p.zip", [*entries, ("data\\Thumbs.db", b"x")])
    mlperf("reproduce", package, "--require", "identical", cwd=tmp_path).ok()


@settings(max_examples=150)
@given(data=st.data())
def test_no_damage_to_an_archive_crashes_or_verifies_other_content(quick_package, tmp_path_factory, data):
    content = bytearray(quick_package.read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):  # the table of contents is at the end
        content[-data.draw(st.integers(1, 3000) | st.integers(1, len(content)))] = data.draw(
            st.integers(0, 255)
        )
    folder = tmp_path_factory.mktemp("damaged")
    (folder / "p.zip").write_bytes(content)
    with suppress(HarnessError):
        if verify(folder / "p.zip", load_trust()).passed:
            (folder / "bag").mkdir()
            unzip_package(folder / "p.zip", folder / "bag")
            assert all((folder / "bag" / name).read_bytes() == kept for name, kept in members(quick_package))


@given(st.lists(st.text("a./\\\0é ", min_size=1, max_size=8), max_size=4))
def test_no_member_name_writes_outside_the_target(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("names")
    (folder / "a/target").mkdir(parents=True)
    write_zip(
        folder / "p.zip", [("provenance.json", b""), *((zipfile.ZipInfo(name or "a"), b"") for name in names)]
    )
    with suppress(HarnessError):
        unzip_package(folder / "p.zip", folder / "a/target")
    assert {path.name for path in [*folder.iterdir(), *(folder / "a").iterdir()]} == {"a", "p.zip", "target"}
