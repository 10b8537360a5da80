"""The entry point, and the one place where errors become messages and exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise

from mlperf_harness.formats.errors import INTERRUPTED, HarnessError, InputError
from mlperf_harness.host.console import on_stderr, say

_STOPS = (signal.SIGTERM, signal.SIGHUP)


def _stop(*_: object) -> None:
    """A cancelled job or a closed terminal ends like Ctrl-C. A repeated signal must not cut the clean-up short."""
    for number in _STOPS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the host multiplies no matrices, and idle BLAS threads spin
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # looking for them opens every installed package
    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    gc.set_threshold(100_000)  # most of a short command is imports, which make no garbage
    try:
        code = invoke(sys.argv[1:])
    except KeyboardInterrupt:  # while the libraries were loading
        code = INTERRUPTED
    gc.freeze()  # and the process is about to give all its memory back
    sys.exit(code)


@on_stderr()
def invoke(arguments: Sequence[str]) -> int:
    """Run one command line. Its libraries load only now, so that `main`'s settings hold for them."""
    import typer

    from mlperf_harness.cli.app import make_app
    from mlperf_harness.cli.output import print_json
    from mlperf_harness.commands.arguments import explained

    try:
        app = make_app(arguments[0] if arguments else "")
        code = app(list(arguments) or ["--help"], prog_name="mlperf", standalone_mode=False) or 0
        if code != INTERRUPTED:
            return int(code)
        failure, code = HarnessError("Interrupted."), INTERRUPTED
    except (KeyboardInterrupt, typer.Abort):
        failure, code = HarnessError("Interrupted."), INTERRUPTED
    except typer.TyperException as error:
        failure, code = InputError(error.format_message(), "Add --help for usage."), 2
        if arguments and arguments[0] in ("seal", "shell") and "--" not in arguments:
            failure.remedy = (
                f"If that belongs to your own command, put `--` before the command. {failure.remedy}"
            )
    except HarnessError as error:
        failure, code = error, error.exit_code
    except OSError as error:
        failure = explained(error)
        code = failure.exit_code
    say(f"error: {failure.message}" + (f"\n{failure.remedy}" if failure.remedy else ""))
    if "--format=json" in arguments or ("--format", "json") in pairwise(arguments):
        details = {"message": failure.message, "remedy": failure.remedy, "exit_code": code}
        print_json({"passed": False, "error": details})
    return int(code)
