"""The errors that a command can end with. `cli.main` turns each into its exit code."""


class HarnessError(Exception):
    """A failure with a known cause. `remedy` says what to do next."""

    exit_code = 1

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        separator = "\n" if "\n" in self.message else " "  # such a message may end with a log's last line
        return f"{self.message}{separator}{self.remedy}".strip()


class CheckError(HarnessError):
    """A check said no, or a workload failed."""

    exit_code = 1

    def __init__(self, message: str, remedy: str = "", *, uncertain: bool = False) -> None:
        super().__init__(message, remedy)
        self.uncertain = uncertain
        """Whether this machine or its network may be the cause. A rerun that ends so gets no verdict."""


class LimitError(CheckError):
    """A step was stopped at one of its recipe's limits."""

    def __init__(self, message: str, remedy: str = "", limit: str = "", *, uncertain: bool = False) -> None:
        super().__init__(message, remedy, uncertain=uncertain)
        self.limit = limit
        """The field of `limits` that it reached, such as `seconds` or `memory`."""


class InputError(HarnessError):
    """Bad usage, or input that cannot be read."""

    exit_code = 2


class MachineError(HarnessError):
    """This machine cannot do it: no engine, no network, no disk."""

    exit_code = 3


class OfflineError(MachineError):
    """No server could be reached, as opposed to one that lacks or refuses a file."""


INTERRUPTED = 130
