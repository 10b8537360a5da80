"""Classify the held-out images with each of the two saved files."""

import numpy as np
from safetensors.torch import load_file

from quantization.int8 import Int8Resnet
from resnet_fashion_train.model import load_resnet
from runtime import torch_setup
from runtime.classify import channels_last, predict, read_images

job = torch_setup.start()
images = read_images(job.datasets[0] / "heldout")
float32 = channels_last(load_resnet(job.earlier / "float32.safetensors"))
int8 = Int8Resnet(load_file(job.earlier / "int8.safetensors"), float32, job.params["int8_engine"])

np.save(job.output / "float32-predictions.npy", predict(float32, images).numpy())
np.save(job.output / "int8-predictions.npy", predict(int8, images).numpy())
