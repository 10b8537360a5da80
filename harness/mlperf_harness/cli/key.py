"""`mlperf key`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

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
    from mlperf_harness.host.keys import allowed_signers_path, load_trust, signing_key
    from mlperf_harness.trust.signatures import key_fingerprint, openssh_line

    public = signing_key(key).public_key()
    own, trusted = key_fingerprint(public), load_trust(key=key).names
    if output_format == "json":
        shown = {
            "fingerprint": own,
            "public_key": openssh_line(public),
            "allowed_signers": allowed_signers_path(),
        }
        print_json(
            shown | {"trusted": [{"fingerprint": signer, "name": name} for signer, name in trusted.items()]}
        )
    else:
        rows = [
            ("Fingerprint", own),
            ("Public key", openssh_line(public)),
            ("Trust list", str(allowed_signers_path())),
        ]
        print_table([], [*rows, *(("Trusted", f"{signer} {name}") for signer, name in trusted.items())])


@app.command()
def trust(
    path: Annotated[Path, Argument(metavar="PATH", help="A public key file, a run folder or a package.")],
    name: Annotated[str, Option("--name", help="What to call this signer.")] = "unnamed",
    output_format: o.Format = "table",
) -> None:
    """Trust a signer from now on. Confirm the fingerprint with them first.

    Example: `mlperf key trust paper.zip --name first-author`
    """
    from mlperf_harness.host.keys import allowed_signers_path, enrol
    from mlperf_harness.results.verify import keys_at
    from mlperf_harness.trust.signatures import key_fingerprint

    added = {key_fingerprint(public): enrol(allowed_signers_path(), public, name) for public in keys_at(path)}
    if output_format == "json":
        print_json({"trusted": [{"fingerprint": signer, "added": new} for signer, new in added.items()]})
    else:
        print_text(
            "\n".join(f"{signer} is {'now' if new else 'already'} trusted." for signer, new in added.items())
        )
