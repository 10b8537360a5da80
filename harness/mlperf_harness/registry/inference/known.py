"""Look up the package that holds a module, a program or a library, in the kept table."""

import tomllib
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from mlperf_harness.formats.base import Model
from mlperf_harness.registry.readers.r import conda_name


class KnownPackages(Model):
    projects: str
    r_packages: str
    modules: dict[str, str]
    python_programs: dict[str, tuple[str, ...]]
    programs: dict[str, str]
    libraries: dict[str, str]

    def for_module(self, module: str) -> list[str]:
        """The PyPI requirements of a dotted name. `torch.utils.tensorboard` has two."""
        parts = module.split(".")
        own = [name for name in self.projects.split() if name.replace("-", "_") == parts[0]]
        prefixes = (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
        return [*own, *(self.modules[prefix] for prefix in prefixes if prefix in self.modules)]

    def has_project(self, name: str) -> bool:
        return canonicalize_name(name) in {*self.projects.split(), *self.modules.values()}

    def for_r_package(self, name: str) -> str | None:
        return conda_name(name) if name in self.r_packages.split() else None


@cache
def known() -> KnownPackages:
    return KnownPackages(**tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))
