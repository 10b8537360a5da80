"""Train the deeper ResNet. At `max` it classifies about 39% of the held-out images correctly."""

import torch
from torch.nn import functional

from resnet_cifar100_train.model import resnet
from runtime import torch_setup
from runtime.checkpoints import save_weights
from runtime.classify import channels_last, read_images, read_labels
from runtime.training import Monitor, one_cycle, shuffled_batches

job = torch_setup.start()
images = read_images(job.datasets[0] / "train").to(job.device)  # (N, 3, 32, 32)
labels = read_labels(job.datasets[0] / "train").to(job.device)  # (N,)
model = channels_last(resnet(job.params["width"], job.params["channels"]), job.device)
optimizer = torch.optim.AdamW(
    model.parameters(), betas=(0.9, 0.99), weight_decay=job.params["weight_decay"], fused=True
)
batches = shuffled_batches(job, len(images))  # (steps, batch_size)
monitor = Monitor(job, model.state_dict, len(batches))

for step in monitor.timed_steps():
    rows = batches[step]
    logits = model(images[rows])  # (batch_size, 100)
    loss = functional.cross_entropy(logits, labels[rows], label_smoothing=0.1)
    optimizer.param_groups[0]["lr"] = job.params["learning_rate"] * one_cycle(step, len(batches))
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    monitor.record(loss)

save_weights(model.state_dict(), job.output / "model.safetensors")
