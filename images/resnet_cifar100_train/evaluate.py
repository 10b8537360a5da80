"""Classify the held-out images with the trained ResNet."""

from resnet_cifar100_train.model import resnet
from runtime import classify, torch_setup

job = torch_setup.start()
classify.evaluate(job, resnet(job.params["width"], job.params["channels"]))
