"""Classify the held-out images with the trained MobileNet."""

from mobilenet_fashion_train.model import mobilenet
from runtime import classify, torch_setup

job = torch_setup.start()
classify.evaluate(job, mobilenet(job.params["width"]))
