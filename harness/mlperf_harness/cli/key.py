"""`mlperf key`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table, print_text

app = Typer()


@app.callback(invoke_without_command=True)
def key(context: Context, key: o.KeyFile = None, output_format: o.Format = "table") -> None:
    """Show your signing key and the keys that you trust, or trust another.

    Example: `mlperf key`
    """
    if context.invoked_subcommand is None:
        show(key, output_format)
    else:  # these options may come before the subcommand too
        context.default_map = {context.invoked_subcommand: {"key": key, "output_format": output_format}}


@app.command()
def show(key: o.KeyFile = None, output_format: o.Format = "table") -> None:
    """Show your key's fingerprint, which is what you tell reviewers, and the keys that you trust.

    Example: `mlperf key show --format json`
    """
    own = api.key_show(key=key)
    if output_format == "json":
        print_json(own)
    else:
        rows = [
            ("Fingerprint", own.fingerprint),
            ("Public key", own.public_key),
            ("Trust list", own.allowed_signers),
        ]
        print_table([], [*rows, *(("Trusted", f"{k.fingerprint} {k.name}") for k in own.trusted)])


@app.command()
def trust(
    path: Annotated[Path, Argument(metavar="PATH", help="A public key file, a run folder or a package.")],
    name: Annotated[str, Option("--name", help="What to call this signer.")] = "unnamed",
    output_format: o.Format = "table",
) -> None:
    """Trust a signer from now on. Confirm the fingerprint with them first.

    Example: `mlperf key trust paper.zip --name first-author`
    """
    enrolled = api.key_trust(path, name=name)
    if output_format == "json":
        print_json(enrolled)
    else:
        for signer in enrolled.trusted:
            print_text(f"{signer.fingerprint} is {'now' if signer.added else 'already'} trusted.")


@app.command()
def cluster(
    path: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="Where to write it. By default, beside your signing key."),
    ] = None,
    output_format: o.Format = "table",
) -> None:
    """Make the certificate that a Dask cluster needs, unless it is all on one machine.

    Example: `mlperf key cluster`
    """
    made = api.key_cluster(path)
    if output_format == "json":
        print_json(made)
    else:
        print_text(f"{'Made' if made.created else 'Kept'} {made.path}. Whoever has it can run code as you.")
        print_text(f"On every machine of the cluster: export DASK_CONFIG={shlex.quote(str(made.path))}")
