"""Train the ResNet on the training split."""

from resnet_cifar100_train.model import resnet
from runtime import classify, torch_setup

job = torch_setup.start()
classify.train(job, resnet(job.params["width"], job.params["channels"]))
