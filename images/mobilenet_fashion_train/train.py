"""Train the MobileNet on the training split."""

from mobilenet_fashion_train.model import mobilenet
from runtime import classify, torch_setup

job = torch_setup.start()
classify.train(job, mobilenet(job.params["width"]))
