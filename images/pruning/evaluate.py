"""Classify the held-out images with each saved network, and show which weights are zero."""

import numpy as np
import torch
from safetensors.torch import load_file

from pruning.methods import METHODS, convolutions, structured
from resnet_fashion_train.model import load_resnet
from runtime import torch_setup
from runtime.classify import channels_last, predict, read_images

job = torch_setup.start()
images = read_images(job.datasets[0] / "heldout")

for name in ("dense", *METHODS):
    model = load_resnet(job.earlier / "dense.safetensors")
    if name == "structured":
        structured(model, job.params["sparsity"])  # for its shapes; the weights come from the file
    model.load_state_dict(load_file(job.earlier / f"{name}.safetensors"))
    if name == "unstructured":
        zeros = torch.cat([conv.weight.flatten() == 0 for conv in convolutions(model)])
        np.save(job.output / "zeros.npy", zeros.numpy())
    np.save(job.output / f"{name}-predictions.npy", predict(channels_last(model), images).numpy())
