"""`pip freeze` lists all that a machine has, and people list all that they import. No index holds some of that."""

import re
from pathlib import Path

from packaging.requirements import Requirement

from mlperf_harness.formats.lock import Lock, Spec, Substitution
from mlperf_harness.registry.readers.request import allowed_pythons
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.torch import CUDA_WHEEL

_LEFT_OUT = {
    r"pkg-resources": "Debian's pip lists it by mistake. It is a part of setuptools.",
    r"apturl|brlapi|cloud-init|command-not-found|cupshelpers|dbus-python|defer|distro-info|language-selector|louis"
    r"|netplan|pycups|python-apt|screen-resolution-extra|sos|systemd-python|ubuntu-.*|ufw|unattended-upgrades"
    r"|usb-creator|xkit": "It is a part of the author's Debian or Ubuntu.",
    r"pywin32|pypiwin32|pywinpty|wincertstore|windows-curses|tensorflow-intel|tensorflow-metal"
    r"|pyobjc(-.*)?": "Only Windows or macOS needs it.",
    r"conda|conda-build|conda-libmamba-solver|libmambapy|anaconda-.*|navigator-updater|menuinst"
    r"|mkl-(fft|random|service)": "It is a part of the author's conda.",
}
_PART_OF_PYTHON = (
    "argparse|collections|copy|csv|dataclasses|functools|glob|gzip|itertools|json|logging|math"
    "|multiprocessing|os|pathlib|pickle|random|re|shutil|sqlite3|string|subprocess|sys|threading|time|tkinter"
    "|typing|urllib|warnings|zipfile"
)
_FEWEST_PINS = 10  # a shorter list may well be written by hand, and its conflict be a mistake


def without_machine_packages(spec: Spec, path: Path) -> Spec:
    """Leave out the packages that `pip freeze` lists only because of the author's machine, and Python's own.

    Of the former, only exact pins are left out, since those are what it writes.
    """
    kept, notes, pythons = [], list(spec.substitutions), spec.pythons
    for text in spec.pypi:
        name = project_of(text)
        is_frozen = ";" not in text and ("==" in text or name in spec.released_by)
        reason = next((why for pattern, why in _LEFT_OUT.items() if re.fullmatch(pattern, name)), None)
        if is_frozen and reason:
            notes.append(Substitution(asked=text, reason=reason))
        elif re.fullmatch(_PART_OF_PYTHON, name):
            notes.append(Substitution(asked=text, reason="It is a part of Python."))
        elif name == "python":
            allowed = allowed_pythons(path, str(Requirement(text).specifier)) if pythons else []
            pythons = tuple(python for python in pythons if python in allowed) or pythons
            used = "conda-forge's Python"
            notes.append(Substitution(asked=text, used=used, reason="PyPI does not hold Python itself."))
        elif name == "sklearn":
            kept.append("scikit-learn")
            notes.append(
                Substitution(asked=text, used=kept[-1], reason="That is the project's name on PyPI.")
            )
        elif name == "tensorflow-macos" and ";" not in text:
            kept.append("tensorflow" + text[len(name) :])
            notes.append(Substitution(asked=text, used=kept[-1], reason="That is its name on Linux."))
        else:
            kept.append(text)
    return spec.replace(pypi=tuple(kept), substitutions=tuple(notes), pythons=pythons)


def as_installed(spec: Spec) -> Spec | None:
    """The spec with pins that hold whatever other packages ask for, or None if `pip freeze` cannot have written it.

    pip lets one installation break the requirements of an earlier one, so working environments often conflict.
    """
    pins = tuple(text for text in spec.pypi if re.fullmatch(r"[^<>=!~;]+==[^*,;]+", text))
    others = tuple(text for text in spec.pypi if text not in pins)
    exported = [text for text in spec.conda if text.count("=") == 2 and not text.startswith("python=")]
    if spec.lock_file or spec.pinned or not pins or len(pins) + len(exported) < _FEWEST_PINS:
        return None
    if any(project_of(text) not in spec.released_by for text in others):
        return None
    return spec.replace(pypi=others, pinned=pins)


def lists_all(spec: Spec, lock: Lock) -> bool:
    """Whether a spec names nearly all of its lock's wheels. One from another system lacks the few of Linux's own."""
    wheels = [p.name for p in lock.packages if p.origin == "pypi" and not CUDA_WHEEL.fullmatch(p.name)]
    named = {"pip", "setuptools", "wheel", *map(project_of, (*spec.pypi, *spec.pinned))}
    return 10 * sum(name not in named for name in wheels) <= len(wheels)
