"""Where a training keeps its weights, and where the evaluation writes what each of them predicts."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from runtime.job import Job

Weights = Mapping[str, Tensor]


def save_weights(weights: Weights, path: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, path)


def save_checkpoint(job: Job, weights: Weights, samples: int) -> None:
    """Keep the weights as they are after this many samples. Half precision keeps a package small."""
    halved = {name: w.half() if w.is_floating_point() else w for name, w in weights.items()}
    (job.output / "checkpoints").mkdir(exist_ok=True)
    save_weights(halved, job.output / f"checkpoints/{samples:09}.safetensors")


def saved_weights(job: Job, final_name: str) -> Iterator[tuple[dict[str, Tensor], Path]]:
    """Yield each checkpoint and then the final weights, with the file that their raw predictions belong in."""
    for path in sorted(job.earlier.glob("checkpoints/*.safetensors")):
        (job.output / "checkpoints").mkdir(exist_ok=True)
        yield load_file(path), job.output / f"checkpoints/{path.stem}.npy"
    yield load_file(job.earlier / "model.safetensors"), job.output / final_name
