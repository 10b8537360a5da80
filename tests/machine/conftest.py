import pytest


@pytest.fixture
def fake_root(tmp_path):
    """Lay out files, by their paths below the root."""

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return tmp_path

    return lay_out
