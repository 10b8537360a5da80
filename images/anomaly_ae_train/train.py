"""Train on normal images alone. The autoencoder never sees an anomaly, and at `max` its AUROC is about 0.98."""

import torch

from anomaly_ae_train.model import autoencoder, reconstruction_errors
from runtime import torch_setup
from runtime.checkpoints import save_weights
from runtime.classify import read_images
from runtime.training import Monitor, one_cycle, shuffled_batches

job = torch_setup.start()
pixels = read_images(job.datasets[0] / "train").flatten(1).to(job.device)  # (N, 784)
model = autoencoder(job.params["hidden"], job.params["code"]).to(job.device)
optimizer = torch.optim.AdamW(
    model.parameters(), betas=(0.9, 0.99), weight_decay=job.params["weight_decay"], fused=True
)
batches = shuffled_batches(job, len(pixels))  # (steps, batch_size)
monitor = Monitor(job, model.state_dict, len(batches))

for step in monitor.timed_steps():
    rows = batches[step]
    loss = reconstruction_errors(model, pixels[rows]).mean()
    optimizer.param_groups[0]["lr"] = job.params["learning_rate"] * one_cycle(step, len(batches))
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    monitor.record(loss)

save_weights(model.state_dict(), job.output / "model.safetensors")
