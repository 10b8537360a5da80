"""Train the recommender on the training ratings."""

from torch import Tensor
from torch.nn import functional

from dlrm_movielens_train.model import Dlrm, read_features
from runtime import torch_setup
from runtime.classify import read_labels
from runtime.fit import fit

job = torch_setup.start()
ids, counts = read_features(job.datasets[0] / "train", job.device)
liked = read_labels(job.datasets[0] / "train").float().to(job.device)
model = Dlrm(job.params["table_rows"], job.params["width"]).to(job.device)


def loss_of(rows: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(model(ids[rows], counts[rows]), liked[rows])


fit(job, model, len(ids), loss_of)
