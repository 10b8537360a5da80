"""Publishing a finished folder."""

import errno
import os
from pathlib import Path

from mlperf_harness.results.output_dir import publish_copy


def test_a_file_with_two_names_is_stored_once_on_another_file_system(tmp_path, monkeypatch):
    draft, target, link = tmp_path / "draft", tmp_path / "results/run", os.link
    draft.mkdir()
    (draft / "first").write_text("weights")
    (draft / "other").write_text("weights")
    link(draft / "first", draft / "second")

    def link_within_one_side(source, name):
        if Path(source).is_relative_to(draft):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        link(source, name)

    monkeypatch.setattr(os, "link", link_within_one_side)
    publish_copy(draft, target)
    assert (target / "first").samefile(target / "second")
    assert not (target / "first").samefile(target / "other")
    assert not (target / "first").samefile(draft / "first")
