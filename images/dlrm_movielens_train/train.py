"""Train the recommender, with tables that are far larger than the data needs, as a real catalogue's are."""

import torch
from torch.nn import functional

from dlrm_movielens_train.model import Dlrm, read_features
from runtime import torch_setup
from runtime.checkpoints import save_weights
from runtime.classify import read_labels
from runtime.job import span
from runtime.training import Monitor, one_cycle, shuffled_batches

job = torch_setup.start()
ids, counts = read_features(job.datasets[0] / "train", job.device)  # (N, 2) each
liked = read_labels(job.datasets[0] / "train").float().to(job.device)  # (N,)
model = Dlrm(job.params["used_rows"], job.params["table_rows"], job.params["width"]).to(job.device)
optimizer = torch.optim.AdamW(
    model.parameters(), betas=(0.9, 0.99), weight_decay=job.params["weight_decay"], fused=True
)
batches = shuffled_batches(job, len(ids))  # (steps, batch_size)
monitor = Monitor(job, model.used_weights, len(batches))

for step in monitor.timed_steps():
    rows = batches[step]
    loss = functional.binary_cross_entropy_with_logits(model(ids[rows], counts[rows]), liked[rows])
    optimizer.param_groups[0]["lr"] = job.params["learning_rate"] * one_cycle(step, len(batches))
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    with span("update"):  # rewrites every row of both tables, although the batch read only a few
        optimizer.step()
        if job.device == "cuda":
            torch.cuda.synchronize()
    monitor.record(loss)

save_weights(model.used_weights(), job.output / "model.safetensors")
