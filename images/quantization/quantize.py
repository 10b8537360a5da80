"""Quantize the trained ResNet, save both forms, and time them at several batch sizes."""

from functools import partial

from safetensors.torch import save_file

from quantization.int8 import Int8Resnet, fold_norms, quantize
from resnet_fashion_train.model import load_resnet
from runtime import torch_setup
from runtime.checkpoints import save_weights
from runtime.classify import channels_last, read_images
from runtime.job import point
from runtime.timing import seconds_per_call

job = torch_setup.start()
chosen, bits = job.params["batch_size"], job.params["weight_bits"]
if not 2 <= bits <= 8:
    raise SystemExit(f"weight_bits must be from 2 to 8, not {bits}.")
images = read_images(job.datasets[0] / "train")

model = load_resnet(job.checkpoint / "model.safetensors")
save_weights(model.state_dict(), job.output / "float32.safetensors")
fold_norms(model)  # in both forms, so that the number format is the only difference
stored = quantize(model, images[: job.params["sample_size"]], bits)
save_file(stored, job.output / "int8.safetensors")

networks = {"float32": channels_last(model), "int8": Int8Resnet(stored, model, job.params["int8_engine"])}
for batch_size in sorted({chosen, *job.params["curve"]}):
    for name, network in networks.items():
        span = name if batch_size == chosen else f"{name}-{batch_size}"
        seconds = seconds_per_call(span, partial(network, images[:batch_size]), job.params["timing_seconds"])
        point("latency", batch_size, 1000 * seconds, name)
