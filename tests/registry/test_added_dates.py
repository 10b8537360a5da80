"""Which of a spec's projects a date applies to."""

from datetime import date

from mlperf_harness.formats.lock import Spec
from mlperf_harness.registry.resolve.pypi import Target

DAY = date(2024, 12, 5)


def test_a_date_holds_for_what_is_added_to_a_lock_file_and_never_for_its_pins():
    target, locked = Target("3.11.0", "linux-64", DAY), Spec(pinned=("six==1.16.0",), lock_file="uv.lock")
    added = locked.replace(pypi=("tqdm",))
    assert target.last_day(locked) is None
    assert (target.last_day(added), target.last_day(added, "tqdm")) == (DAY, DAY)
    assert target.last_day(added, "six") is None
