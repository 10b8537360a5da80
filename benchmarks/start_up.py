"""`mlperf list` against importing the libraries that it cannot do without."""

import sys

from measure import MLPERF, report_ratio, seconds_of, side_by_side

IMPORTS = "import typer, yaml; from pydantic import BaseModel"

ours, baseline = side_by_side(
    15, lambda: seconds_of([*MLPERF, "list"]), lambda: seconds_of([sys.executable, "-c", IMPORTS])
)
report_ratio("mlperf list, against its imports", ours, baseline, "s", 2)
