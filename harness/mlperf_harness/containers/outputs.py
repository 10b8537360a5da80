"""Take in what a container left behind, trusting none of it."""

from collections.abc import Collection
from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.files import Tree, list_tree


def checked_outputs(out: Path, own_links: Collection[str] = (), most: int = limits.OUTPUT_FILES) -> Tree:
    """Regular files with portable names, within the limits. `own_links` are links that the host put there."""
    try:
        tree = list_tree(out, most, unlock=True)
        for name in tree.files:
            relative_path(name)
    except InputError as error:
        raise CheckError(f"The outputs are refused: {error.message.replace(str(out), '/out')}") from error
    except ValueError as error:
        raise CheckError(f"The outputs are refused: {error}.") from error
    if irregular := [name for name in tree.irregular if name not in own_links]:
        raise CheckError(
            f"The output {irregular[0]!r} is refused: it is a symbolic link, FIFO, socket or device.",
            "Outputs must be regular files.",
        )
    if tree.bytes > limits.OUTPUT_BYTES:
        raise CheckError(
            f"The outputs are refused: they exceed the limit of {human_bytes(limits.OUTPUT_BYTES)}."
        )
    for name in tree.files:
        (out / name).chmod(0o644)  # drops any set-user-id bit
    return tree


def move_outputs(out: Path, names: Collection[str], outputs: Path) -> None:
    for name in names:
        if (outputs / name).exists():
            raise CheckError(
                f"Two steps wrote the output {name!r}.", "Give each step's files their own names."
            )
        (outputs / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).rename(outputs / name)
