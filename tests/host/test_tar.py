import tarfile

from hypothesis import example, given
from hypothesis import strategies as st

from mlperf_harness.host.tar import tar_header

names = st.text(min_size=1, max_size=8).flatmap(
    lambda text: st.integers(1, 200).map(lambda count: text * count)
)


@given(names, st.sampled_from([0o644, 0o755]), st.integers(0, 2**34), st.sampled_from([0, 946684800]))
@example("a" * 100, 0o644, 8**11 - 1, 0)
@example("a" * 101, 0o644, 8**11, 0)
@example("a" * 511, 0o644, 1, 0)
@example("é" * 256, 0o644, 1, 0)
def test_a_header_is_what_tarfile_writes(name, mode, size, date):
    entry = tarfile.TarInfo(name)
    entry.mode, entry.size, entry.mtime = mode, size, date
    assert tar_header(name, tarfile.REGTYPE, mode, size, date=date) == entry.tobuf(
        tarfile.GNU_FORMAT, "utf-8"
    )
