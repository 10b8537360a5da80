"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mlperf_harness.commands import arguments
from mlperf_harness.formats.workloads import Device, Numerics, ProfileName

Format = Annotated[Literal["table", "json"], Option("--format", help="json prints one document.")]
TableFormat = Annotated[
    Literal["table", "json", "csv", "html"], Option("--format", help="What to print on standard output.")
]
Workloads = Annotated[
    list[str] | None, Option("--workload", "-w", metavar="ID", help="A workload. Repeat it for several.")
]
Suite = Annotated[str | None, Option("--suite", metavar="NAME", help="Every workload of a suite.")]
Profile = Annotated[ProfileName, Option("--profile", help="min checks the setup; max is the benchmark.")]
RegistryDir = Annotated[
    Path | None, Option("--registry", metavar="DIR", help="The folder of the workloads.yaml to use.")
]
OutputDir = Annotated[Path, Option("--output-dir", metavar="DIR", help="Where results go.")]
EngineName = Annotated[
    arguments.EngineName,
    Option("--engine", envvar="MLPERF_ENGINE", help="auto takes the first that passes its probe."),
]
Seed = Annotated[int | None, Option("--seed", min=0, max=2**32 - 1, help="In place of the recipe's.")]
Threads = Annotated[int | None, Option("--threads", min=1, max=1024, help="In place of the recipe's.")]
NumericsName = Annotated[Numerics | None, Option("--numerics", help="In place of the recipe's.")]
DeviceName = Annotated[Device | None, Option("--device", help="cuda needs an NVIDIA GPU.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be done, and do nothing.")]
Mirrors = Annotated[
    list[str] | None,
    Option("--mirror", metavar="DIR|URL", help="Holds DATASET/FILE or HOST/PATH. Also MLPERF_MIRROR."),
]
KeyFile = Annotated[
    str | None,
    Option("--key", envvar="MLPERF_KEY", metavar="FILE", help="An Ed25519 private key, PEM or OpenSSH."),
]
Reviews = Annotated[
    list[str] | None,
    Option(
        "--review", metavar="DIR", help="Reviewers' statements, whose replayed segments add up. Repeatable."
    ),
]
Signers = Annotated[
    list[str] | None, Option("--signer", metavar="FINGERPRINT", help="Accept this signer, and no other.")
]


def path(text: str) -> Path:
    """`Path` alone would take an empty argument for the current folder. Help shows this function's name."""
    return arguments.as_path(text)


ResultPath = Annotated[
    Path, Argument(metavar="PATH", parser=path, help="A run folder, a folder of runs, or a package.")
]
PlatformName = Annotated[
    Literal["linux-64", "linux-aarch64"] | None,
    Option("--platform", help="Emulate another platform. Its timings are never compared."),
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
RESULTS = Path("results")
