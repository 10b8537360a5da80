"""Tell logs and downloads from results, and name outputs by a few patterns."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

from mlperf_harness.commands.sealing.labels import is_quality, names_timing
from mlperf_harness.commands.sealing.timings import read_small, text_pattern
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.workspace import PrintedOutput
from mlperf_harness.results.derived import without_timings
from mlperf_harness.results.run import Run
from mlperf_harness.trust.agreement import given_files
from mlperf_harness.trust.names import wildcard_for
from mlperf_harness.trust.old_results import copied_outputs
from mlperf_harness.trust.stored_models import is_checkpoint

_RESULT_TYPE = re.compile(
    r"\.(np[yz]|mat|nc|parquet|feather|arrow|[ct]sv|xlsx?|png|jpe?g|gif|svg|pdf|eps|tex|rds)$"
)
_TOOLS_FILE = re.compile(
    r"""(?x)
      (^|/)(wandb|mlruns|swanlog|\.hydra|\.neptune|\.aim|\.cometml-runs|\.dvc|\.snakemake|\.quarto|\.jupyter\w*
           |\.cache|\.\w+_cache|__pycache__|\.ipynb_checkpoints|\.git)/
    | \.(rout|err|prof|pid|wandb)(\.\d+)?$ | \.tfevents\. | (^|/)(nohup|slurm-\w+)\.out$
    | (^|/)(mlflow\.db|\.rhistory)$
    """
)
_LOG_FILE = re.compile(
    r"""(?x)
      \.log(\.\d+)?$ | (^|/)logs?/[^/]+\.(txt|out)$
    | (^|/)(\w+[_-])?(log(s|file|\d+)?|std(out|err))([_-]([\w-]|\.\d)+)?(\.txt|\.out)?$
    """
)
_RESULT_NAME = re.compile(
    r"(?<![a-z])(result|metric|pred(iction)?|sample|weight|coef|prob|lik|odd|posterior|evidence|reg)s?(?![a-z])"
)
_SETTINGS_COPY = re.compile(r"(?i)(config|args|params|options|opts?|settings|flags)\.(json|ya?ml|toml|txt)$")
_SCORE = re.compile(r"""(?<![A-Za-z])([A-Za-z][A-Za-z_\d]{0,30})['"]?[:= ]+-?\d+\.\d""")
_AFTER_LABEL = r"""['"]?[:= ]+-?\d+\.\d[\de+-]*(*SKIP)(*FAIL)|[\s\S]"""


def is_log(name: str) -> bool:
    """A checkpoint, an array, a table or a figure is a result wherever it lies, and so is `log_likelihood.txt`."""
    name, base = name.lower(), posixpath.basename(name)
    if _RESULT_TYPE.search(name) or is_checkpoint(base):
        return False
    is_named = is_quality(base) or _RESULT_NAME.search(base.lower())
    return bool(_TOOLS_FILE.search(name) or (_LOG_FILE.search(name) and not is_named))


def scores_in_logs(run: Run, results: Iterable[str]) -> dict[str, str]:
    """For each log that holds scores, a pattern that removes all else. Nothing, if a checkpoint vouches for them."""
    if any(is_checkpoint(posixpath.basename(name)) for name in results):
        return {}
    patterns = {}
    for name in (name for name in run.outputs if is_log(name) and not _TOOLS_FILE.search(name.lower())):
        text = read_small(run.folder / "outputs" / name)
        # A progress bar shows whichever step its timer meets.
        if len(text) <= 4 * MIB and not re.search(r"\r(?!\n)", text):
            labels = (
                label
                for label in dict.fromkeys(_SCORE.findall(text))
                if is_quality(label)
                and "cost" not in label.lower()
                and not names_timing(label, reads_clock=True)
            )
            if kept := "|".join(islice(labels, 20)):
                patterns[name] = f"({kept}){_AFTER_LABEL}"
    return patterns


def spelled(name: str) -> str:
    """The pattern for an output, with `*` for each timestamp in its name."""
    pattern = wildcard_for(name)
    return name if pattern == name else pattern.replace("[", "[[]")


def downloaded_outputs(run: Run) -> set[str]:
    """The outputs that are a download, and the files beside one, such as what it was unpacked into."""
    pinned = {
        file.sha256 for item in run.recipe.inputs if item.downloads for file in item.files if file.bytes
    }
    copies = {name for name, digest in run.outputs.items() if digest in pinned}
    folders = tuple(f"{folder}/" for folder in map(posixpath.dirname, copies) if "data" in folder.lower())
    unpacked = {re.sub(r"\.(gz|bz2|xz)$", "", name) for name in copies}
    return {name for name in run.outputs if name in unpacked or name.startswith(folders)} | copies


def printed_output(run: Run, results: Collection[str], reads_clock: bool) -> PrintedOutput | None:
    """Make an output of the printed text and the logged weights, if no file shows anything."""
    copies = copied_outputs(run.signed, given_files(run.recipe, run.report.datasets))
    if (
        {name for name in results if not _SETTINGS_COPY.search(name)}
        - copies.keys()
        - downloaded_outputs(run)
    ):
        return None
    text = "".join(map(read_small, sorted((run.folder / "logs").glob("*.stdout.log"))))
    ignore = text_pattern(text, reads_clock=reads_clock, today=run.report.started.date())
    if not (run.report.weights or without_timings("printed.txt", text, ignore).strip()):
        return None
    name = next(name for name in (f"printed{'_' * n}.txt" for n in range(99)) if name not in run.outputs)
    return PrintedOutput(file=name, ignore=ignore or None, weights=bool(run.report.weights))


def patterns_for(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """A short list of patterns for some outputs. A folder stands for several, unless it holds one of `others`."""

    def folders(name: str) -> list[str]:
        parts = name.split("/")
        return ["/".join(parts[:depth]) for depth in range(1, len(parts))]

    names, mixed = sorted(names), {folder for name in others for folder in folders(name)}
    sizes = Counter(folder for name in names for folder in folders(name) if folder not in mixed)
    covering = (next((folder for folder in folders(name) if sizes[folder] > 3), name) for name in names)
    # A pattern that is all wildcards would match the logs too.
    return list(dict.fromkeys(spelled(name) if spelled(name).strip("*/") else "[0-9]*" for name in covering))
