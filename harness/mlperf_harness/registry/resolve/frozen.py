"""`pip freeze` lists all that a machine has, some of which no index holds and no image could use."""

import re

from mlperf_harness.formats.lock import Spec, Substitution
from mlperf_harness.registry.readers.requirements import project_of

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


def without_machine_packages(spec: Spec) -> Spec:
    """Leave out the packages that `pip freeze` lists only because of the author's machine.

    Only exact pins are left out, since those are what it writes.
    """
    kept, notes = [], list(spec.substitutions)
    for text in spec.pypi:
        name = project_of(text)
        is_frozen = ";" not in text and ("==" in text or name in spec.released_by)
        reason = next((why for pattern, why in _LEFT_OUT.items() if re.fullmatch(pattern, name)), None)
        if is_frozen and reason:
            notes.append(Substitution(asked=text, reason=reason))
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
    return spec.replace(pypi=tuple(kept), substitutions=tuple(notes))
