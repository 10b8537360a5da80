"""What the functions of the Python API take, and the decorator that holds each to its annotations."""

import errno
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from mlperf_harness.formats.errors import HarnessError, InputError, MachineError
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.home import default_mirrors
from mlperf_harness.host.variables import EngineName as EngineName
from mlperf_harness.host.variables import engine_variable, is_http_address

AnyPath = str | os.PathLike[str]
Names = str | Sequence[str]
"""For an option that may be repeated: one value, or several."""
Places = AnyPath | Sequence[AnyPath]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]
Threads = Annotated[int, Field(ge=1, le=1024)]

P = ParamSpec("P")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)
Planned = TypeVar("Planned")
Planned_co = TypeVar("Planned_co", covariant=True)


def as_path(path: AnyPath) -> Path:
    """Turn an argument into a path. It expands `~` in a string, since no shell has done so for a caller in Python."""
    if path == "":  # most often a variable that was not set
        raise InputError("An empty string is no path.", "For the current folder, write a dot.")
    return Path(os.path.expanduser(path) if isinstance(path, str) else path)  # noqa: PTH111 - it never raises


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else as_path(path)


def listed(values: Places) -> tuple[str, ...]:
    return tuple(
        os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)
    )


def chosen_engine(given: EngineName | None) -> str:
    return given or engine_variable()


def chosen_key(given: AnyPath | None) -> str | None:
    """A key file's path or a key's own text. None stands for the user's own key."""
    return os.fspath(given or os.environ.get("MLPERF_KEY", "")) or None


def chosen_mirrors(given: Places) -> tuple[str, ...]:
    mirrors = (*listed(given), *default_mirrors())
    for mirror in mirrors:
        if not is_http_address(mirror) and not as_path(mirror.removeprefix("file://")).is_dir():
            origin = " in MLPERF_MIRROR" if mirror in default_mirrors() else ""
            raise InputError(
                f"The mirror {shown_url(mirror)}{origin} is neither a folder nor an HTTP address."
            )
    return mirrors


def verb(function: Callable[P, Result]) -> Callable[P, Result]:
    """Make a function public: a bad argument, or a failure of the system, raises one of our own errors."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def public(*arguments: P.args, **keywords: P.kwargs) -> Result:
        try:
            bound = signature.bind(*arguments, **_plural(keywords, list(signature.parameters)))
        except TypeError as error:
            known = ", ".join(signature.parameters) or "no arguments"
            raise InputError(f"{function.__name__}(): {error}.", f"It takes: {known}.") from None
        for name, value in bound.arguments.items():
            if value is not signature.parameters[name].default:
                bound.arguments[name] = _checked(name, value, signature.parameters[name].annotation)
        try:
            return function(*bound.args, **bound.kwargs)
        except OSError as error:
            raise explained(error) from error

    return public


def _plural(keywords: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """`--workload` may be repeated, so its parameter is `workloads`. The option's own name works too."""
    return {
        f"{name}s"
        if name not in known and f"{name}s" in known and f"{name}s" not in keywords
        else name: value
        for name, value in keywords.items()
    }


def _checked(name: str, value: object, annotation: Any) -> object:
    adapter = TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
    # A key may be given as its own text, which no message may repeat.
    shown = "that" if name == "key" else repr(value)[:80]
    try:
        checked = adapter.validate_python(value)
    except ValidationError as error:
        # Of the forms that an argument may take, the one that got furthest is the one that was meant.
        reason = max(error.errors(), key=lambda problem: len(problem["loc"]))["msg"]
        raise InputError(f"{name} cannot be {shown}: {reason}.") from None
    for item in checked if isinstance(checked, list | tuple) else [checked]:
        if isinstance(item, str | Path) and "\0" in str(item):
            raise InputError(f"{name} cannot be {shown}: it holds a NUL character.")
    return checked


class _WithDryRun(Protocol[P, Result_co, Planned_co]):
    @overload
    def __call__(self, *arguments: Any, dry_run: Literal[True], **keywords: Any) -> Planned_co: ...
    @overload
    def __call__(self, *arguments: Any, dry_run: Literal[False], **keywords: Any) -> Result_co: ...
    @overload
    def __call__(self, *arguments: Any, dry_run: bool, **keywords: Any) -> Result_co | Planned_co: ...
    @overload
    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> Result_co: ...


def verb_with_dry_run(
    result: type[Result], planned: type[Planned]
) -> Callable[[Callable[P, Result | Planned]], _WithDryRun[P, Result, Planned]]:
    """`verb`, for a function that returns `planned` in a dry run. Type checkers then know which one comes."""
    return cast("Any", verb)  # type: ignore[no-any-return]


def explained(error: OSError) -> HarnessError:
    cause = f"{error.strerror or error}" + (f": {error.filename}." if error.filename else ".")
    cause = " ".join([cause, *getattr(error, "__notes__", ())])
    if error.errno == errno.EMFILE:
        return MachineError(cause, "Raise `ulimit -n`.")
    if error.errno == errno.EFBIG:
        return MachineError(cause, "Raise `ulimit -f`, or use a disk that can hold larger files.")
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return MachineError(cause, "Free some disk space, for example with `mlperf cache prune`.")
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        places = "--output-dir for results, XDG_CACHE_HOME for the cache, or XDG_CONFIG_HOME for keys"
        return MachineError(cause, f"Choose a place that you can use, with {places}.")
    if isinstance(error, FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError):
        return InputError(cause)
    return MachineError(cause)
