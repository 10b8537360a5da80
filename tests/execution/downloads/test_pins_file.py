"""`lockfiles/WORKLOAD.downloads.yaml`, as an author may edit it, and the names that its addresses get."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.downloads import Download, canonical_address, mirror_name
from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.downloads import add_downloads, downloads_path, read_downloads
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from support import small_registry

ENTRY = f"- {{url: 'https://h.invalid/a', sha256: {'1' * 64}, bytes: 3}}\n"


@pytest.fixture
def recipe(tmp_path):
    folder = small_registry(tmp_path, "")

    def recipe(text):
        (folder / "lockfiles/probe.downloads.yaml").write_bytes(text.encode())
        return plan_workload(load_registry(folder), "probe", "min").recipe

    return recipe


def test_what_a_program_can_see_of_a_pin_is_in_the_execution_digest_and_its_licence_is_not(recipe):
    edits = [("", ""), ("1111", "2222"), ("/a", "/b"), ("3}", "3, headers: {etag: x}}")]
    digests = [recipe("downloads:\n" + ENTRY.replace(*edit)).execution_digest for edit in edits]
    assert len({*digests, recipe("downloads:\n").execution_digest}) == 5
    saved_on_windows = f"\ufefflicense: MIT\ndownloads:\n{ENTRY}".replace("\n", "\r\n")
    assert recipe(saved_on_windows).execution_digest == digests[0]
    assert recipe("# nothing\n").inputs == ()


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (2 * ENTRY, "pinned twice"),
        (ENTRY.replace("/a", "/a?token=hunter2"), "holds a token"),
        (ENTRY.replace("https", "ftp"), "HTTP or HTTPS"),
        (ENTRY.replace(", bytes: 3", ""), "go together"),
        (ENTRY.replace("3}", "3, headers: {set-cookie: a}}"), "set-cookie"),
        ("- {url: 'https://h.invalid/a'}", "either `sha256` or `text`"),
    ],
)
def test_a_bad_entry_is_named_with_its_file(recipe, entries, cause):
    with pytest.raises(InputError, match=rf"probe\.downloads\.yaml:\d.*{cause}") as caught:
        recipe(f"downloads:\n{entries}")
    assert "hunter2" not in str(caught.value)


@given(st.text(), st.from_regex(r"[ -~]{0,20}", fullmatch=True))
def test_a_reply_is_read_back_as_it_was_written_and_the_authors_terms_stay(tmp_path_factory, text, etag):
    folder = tmp_path_factory.mktemp("lockfiles")
    downloads_path(folder, "w").write_text("license: '1e3'\n")
    add_downloads(folder, "w", [pin := Download(url="https://h.invalid/", text=text, headers={"etag": etag})])
    stored = read_downloads(downloads_path(folder, "w"))
    assert (stored.downloads, stored.license) == ((pin,), "1e3")


@given(st.lists(st.sampled_from(["/", ".", "..", "%2e", "%2F", "%00", "%ff", "?", "a", "%5C"])).map("".join))
def test_no_address_leads_out_of_a_mirror(path):
    name = mirror_name(canonical_address(f"HTTPS://H.invalid:443/{path}"))
    assert relative_path(name).partition("/")[0] in ("h.invalid", "other")
