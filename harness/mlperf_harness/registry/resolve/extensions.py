"""Take PyTorch Geometric's compiled extensions from conda-forge, whose builds fit its own torch.

PyPI has only their sources. Authors pin the wheels of a site that has one for each torch and CUDA, as in
`torch-scatter==2.1.2+pt23cu121`, and none of those loads under a CPU build from elsewhere.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from mlperf_harness.formats.lock import Package, Spec, Substitution
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.conda import CondaSolver
from mlperf_harness.registry.resolve.index import UnsolvableError
from mlperf_harness.registry.resolve.pypi import Target
from mlperf_harness.registry.resolve.torch import Solve, Wheels

_EXTENSIONS = {
    "torch-cluster": "pytorch_cluster",
    "torch-scatter": "pytorch_scatter",
    "torch-sparse": "pytorch_sparse",
    "torch-spline-conv": "pytorch_spline_conv",
}


def with_extensions(
    spec: Spec, solve: Solve, choose: Callable[[Spec, Solve], Wheels], conda: CondaSolver, target: Target
) -> Wheels:
    """Have `choose` find a spec's wheels and its torch. If that torch is conda-forge's, so are the extensions."""
    asked = [
        text for text in (*spec.pypi, *spec.pinned) if project_of(text) in _EXTENSIONS and target.holds(text)
    ]
    if not asked:
        return choose(spec, solve)

    def others(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(text for text in texts if text not in asked)

    def solve_others(held: Spec, excluded: Collection[str]) -> list[Package]:
        return solve(held, [*excluded, *map(project_of, asked)])

    found: Wheels | None = choose(
        spec.replace(pypi=others(spec.pypi), pinned=others(spec.pinned)), solve_others
    )
    for text in asked:
        found = found and _with_extension(found, text, conda)
    return found or choose(spec, solve)


def _with_extension(found: Wheels, text: str, conda: CondaSolver) -> Wheels | None:
    torch = [
        f"pytorch =={build.version}" for build in conda.solve(found.conda).builds if build.name == "pytorch"
    ]
    name = _EXTENSIONS[project_of(text)]
    for version in (*re.findall(r"^[^;]*?(==[\d.]*\d)", text), "*") if torch else ():
        specs = (*found.conda, *torch, f"{name} {version}")
        with suppress(UnsolvableError):
            [build] = (build for build in conda.solve(specs).builds if build.name == name)
            used, reason = (
                f"conda-forge's build of {build.version}",
                "It has to be compiled for the lock's torch.",
            )
            notes = (*found.substitutions, Substitution(asked=text, used=used, reason=reason))
            return replace(found, conda=specs, substitutions=notes, changed_to_cpu=True)
    return None
