"""Make torch deterministic for a job, and show the host where the weights stand."""

import hashlib
from collections.abc import Mapping

import torch

from runtime.job import Job, emit, read_job


def start() -> Job:
    """Read the job, and fix the seed, the threads and the backend."""
    job = read_job()
    torch.manual_seed(job.seed)
    torch.set_num_threads(job.threads)
    torch.backends.mkldnn.enabled = job.params.get("onednn", True)
    if job.device == "cuda":
        if not torch.cuda.is_available():
            raise SystemExit("The job asks for CUDA, and torch finds no GPU.")
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.allow_tf32 = False
    return job


def log_weights(step: int, weights: Mapping[str, torch.Tensor]) -> None:
    """If two runs end differently, these digests tell at which step they parted."""
    digest = hashlib.sha256()
    for name, tensor in weights.items():
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    emit("weights", step=step, digest=digest.hexdigest())
