"""Adjust libraries as a script imports them: log torch's weights, fix matplotlib's SVG ids, and order joblib's sums.

Python loads this file through a .pth file in its user site, so it needs no place on PYTHONPATH and hides no
`sitecustomize`. It runs on any Python from 3.7, prints nothing, and never fails the script.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

WEIGHTS = "/job/trace/weights"
FOLD = 64


def following(step: int) -> int:
    """The next step to log: 1, 10 and 100, then each 250th, and at most 90 in each power of ten."""
    gap: int = max(250, 10 ** (len(str(step)) - 2))
    return step * 10 if step < 100 else (step // gap + 1) * gap


def digest(tensors: list[Any]) -> str:
    """Hashing every byte would cost more than a step of a small batch, and far more on a GPU.

    So the bits of each large tensor are first added up as integers, 64 values at a time, where the tensor is.
    """
    import ctypes
    import hashlib

    torch, found = sys.modules["torch"], hashlib.sha256()
    for tensor in tensors:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not is_plain or tensor.device.type not in ("cpu", "cuda") or not tensor.numel():
            continue
        kind = {1: torch.int8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
        bits = tensor.detach().contiguous().view(-1).view(kind)
        whole = len(bits) // FOLD * FOLD if len(bits) > FOLD**2 else 0
        for part in (bits[:whole].view(FOLD, -1).sum(0, dtype=kind), bits[whole:]) if whole else (bits,):
            held = part.cpu()
            found.update(ctypes.string_at(held.data_ptr(), len(held) * held.element_size()))
    return found.hexdigest()[:16]


def log_weights(torch: Any) -> None:
    """Count the steps of all optimizers together, and log the weights of the one that took the step."""
    optimizers, steps, due = sys.modules.get("torch.optim.optimizer"), 0, 1
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    def after_step(optimizer: Any, *_: object) -> None:
        nonlocal steps, due
        if is_compiling():
            return  # a counter would have the step compiled anew each time
        steps += 1
        if steps < due:
            return
        due = following(due)
        try:
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                return
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            with open(WEIGHTS, "ab", buffering=0) as file:  # noqa: PTH123
                file.write(f"{steps} {digest(weights)}\n".encode())
        except Exception:
            due = sys.maxsize

    register = getattr(optimizers, "register_optimizer_step_post_hook", None)
    if register:  # from torch 2.0 on
        register(after_step)


def fix_svg_ids(matplotlib: Any) -> None:
    """Random ids would repeat too, but would make an unchanged figure look as if it followed the seed."""
    for name in ("rcParams", "rcParamsOrig", "rcParamsDefault"):
        settings = getattr(matplotlib, name, {})
        if dict.get(settings, "svg.hashsalt", "") is None:
            settings["svg.hashsalt"] = "mlperf"


def order_shared_work(joblib: Any) -> None:
    """Run a library's tasks one after another if they write to shared memory, as a forest's trees do to predict.

    They would add to one sum in the order in which their threads finish. A script's own tasks are left alone,
    since they might wait for each other.
    """
    import functools

    if not hasattr(joblib, "Parallel"):  # a script's own module of that name
        return
    start, libraries = joblib.Parallel.__init__, os.path.dirname(os.path.dirname(joblib.__file__))  # noqa: PTH120

    @functools.wraps(start)
    def start_in_order(self: Any, *arguments: Any, **options: Any) -> None:
        caller = sys._getframe(1).f_globals.get("__file__") or ""
        if options.get("require") == "sharedmem" and caller.startswith(libraries + os.sep):
            if arguments:
                arguments = (1, *arguments[1:])
            else:
                options["n_jobs"] = 1
        start(self, *arguments, **options)

    joblib.Parallel.__init__ = start_in_order


class AfterImport:
    """A finder that finds nothing itself, and has a function called once a module has run."""

    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self.actions = actions
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.actions or name in self.searching:
            return None
        from importlib.util import find_spec

        self.searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self.searching.discard(name)
        loader: Any = spec and spec.loader
        if type(loader).__name__ == "SourceFileLoader":  # which serves this one module
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                del loader.exec_module
                execute(module)
                self.actions[name](module)

            loader.exec_module = exec_module
        return spec


sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
sys.meta_path.insert(
    0, AfterImport({"torch": log_weights, "matplotlib": fix_svg_ids, "joblib": order_shared_work})
)
