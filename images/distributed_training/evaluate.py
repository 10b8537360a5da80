"""Classify the held-out images with the perceptron that the ranks trained."""

from distributed_training.model import perceptron
from runtime import classify, torch_setup

job = torch_setup.start()
classify.evaluate(job, perceptron(job.params["hidden"]))
