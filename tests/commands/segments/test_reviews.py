"""Several reviewers share the work, on a package whose states lie elsewhere."""

import zipfile

import pytest

from commands.reference.quick_suite import call
from commands.segments.test_replay import outcome
from web import serving


@pytest.fixture
def package(long_run, tmp_path):
    call("package", long_run, "-o", tmp_path / "long.zip", "--states", tmp_path / "states").ok()
    return tmp_path / "long.zip"


@pytest.mark.slow
def test_coverage_adds_up_without_the_authors_own_word(package, replay, tmp_path):
    reviews, states = tmp_path / "reviews", ["--states", tmp_path / "states"]
    call("reproduce", package, *states, "--segments", "2", "--output-dir", reviews).ok()
    replay(package, *states, "--segments", "1,4", reviewer="ann").ok()
    [chain] = call("report", package, "--review", reviews, "--format=json").ok().json["chains"]
    assert (chain["covered"], chain["left"]) == ([1, 4], [2, 3, 5])
    assert sorted((one["is_author"], one["equal"]) for one in chain["reviews"]) == [
        (False, [1, 4]),
        (True, [2]),
    ]
    rest = replay(package, *states, "--review", reviews, reviewer="bo")
    assert outcome(rest) == (0, "partial", ["train/2", "train/3", "train/5", "score"])
    for form in ("table", "html"):
        shown = " ".join(call("report", package, "--review", reviews, "--format", form).ok().out.split())
        assert all(
            text in shown
            for text in (
                "5 of 5",
                "--from load --segments 1",
                "the author, so it does not count",
                "Only unknown keys",
            )
        )
    assert len(call("report", package, "--review", reviews, "--format=csv").ok().out.splitlines()) == 7
    assert "No segment is left" in replay(package, "--review", reviews).err
    replay(package, "--from", "load", "--segments", "1").ok()
    assert replay(package, "--seed", 5, "--no-diagnose").json["results"][0]["segments"][0]["differing"] == [1]
    [chain] = call("report", package, "--review", reviews, "--format=json").ok().json["chains"]
    assert (chain["on_trust"], chain["left"]) == ([], [])
    statement = next(reviews.glob("reproduction-*/reproduction.json"))
    statement.write_bytes(statement.read_bytes() + b" ")
    assert "is not as it was signed" in call("report", package, "--review", reviews).err


def test_states_lie_apart_once_each_and_are_fetched_as_a_replay_needs_them(package, replay, tmp_path):
    assert not [name for name in zipfile.ZipFile(package).namelist() if "/outputs/segments/" in name]
    stored = {f"/{path.name}": path.read_bytes() for path in (tmp_path / "states").glob("[0-9a-f]*")}
    assert len(stored) == 5  # four sets of weights, and one config
    assert "Name the author's states with --states" in replay(package, "--segments", "2").err
    needed = {name: data for name, data in stored.items() if len(data.split()) == 2}
    with serving(needed) as server:
        assert outcome(replay(package, "--segments", "2", "--states", server.url)) == (
            0,
            "partial",
            ["train/2"],
        )
    for name in needed:
        (tmp_path / "states" / name[1:]).write_text("other weights")
    damaged = replay(package, "--segments", "2", "--states", tmp_path / "states")
    assert (damaged.code, "that was signed" in damaged.err) == (2, True), damaged.err
