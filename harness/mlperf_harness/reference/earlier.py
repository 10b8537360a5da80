"""Find runs in the output folder that need not be made again."""

from collections.abc import Iterator
from contextlib import suppress

from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.provenance.keys import key_fingerprint
from mlperf_harness.provenance.seal import check_seal
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.result.run import Run
from mlperf_harness.runner.session import Session


def own_runs(session: Session, recipe: Recipe) -> Iterator[Run]:
    """Intact runs of this very recipe, newest first. Only one's own: nobody vouches for another's run."""
    wanted = (recipe.workload, recipe.profile, recipe.execution_digest)
    for folder in sorted(session.output_dir.glob(f"{recipe.workload}-{recipe.profile}-*/"), reverse=True):
        with suppress(CheckError, InputError):
            sealed = check_seal(folder, folder.name)[0]
            if sealed is None or sealed.kind != "run":
                continue
            run = Run(folder.name, sealed)
            is_own = sealed.signed.fingerprint == key_fingerprint(session.key.public_key())
            if is_own and (run.recipe.workload, run.recipe.profile, run.recipe.execution_digest) == wanted:
                yield run
