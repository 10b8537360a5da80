"""Make an output of what a command printed, for a script that writes no file."""

from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.files import read_bytes

_PATTERN_SECONDS = 60


def keep_printed(recipe: Recipe, run: Path) -> None:
    """Write the recipe's `printed` output, if it has one, into a run folder that is not yet signed."""
    if (printed := recipe.printed) is None:
        return
    logs = sorted((run / "logs").rglob("*.stdout.log"))
    text = b"".join(read_bytes(log, 2 * limits.LOG_BYTES) for log in logs)
    if printed.ignore:
        text = _without(printed.ignore, text)
    target = run / "outputs" / printed.file
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.write(text)
    except (FileExistsError, NotADirectoryError) as error:
        raise CheckError(
            f"The command wrote {printed.file} itself.", "Give `printed` another file."
        ) from error


def _without(pattern: str, text: bytes) -> bytes:
    import regex  # unlike `re`, it can give up on a stranger's pathological pattern

    if regex.search(r"\{[\d,]*\d", pattern):  # compiling unrolls those, and no time-out covers that
        raise CheckError("`printed.ignore` cannot hold a counted repeat, such as {3}.")
    try:
        return regex.sub(pattern.encode(), b"", text, flags=regex.MULTILINE, timeout=_PATTERN_SECONDS)
    except (regex.error, RecursionError, TimeoutError) as error:
        raise CheckError(f"`printed.ignore` cannot be used: {error}.") from error
