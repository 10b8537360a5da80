"""Score each held-out pair of user and film, with each checkpoint."""

import numpy as np

from dlrm_movielens_train.model import Dlrm, read_features
from runtime import torch_setup
from runtime.checkpoints import saved_weights

job = torch_setup.start()
ids, counts = read_features(job.datasets[0] / "heldout", job.device)
rows = job.params["used_rows"]  # only these were saved
model = Dlrm(rows, rows, job.params["width"]).to(job.device).requires_grad_(False)
for weights, path in saved_weights(job, "scores.npy"):
    model.load_state_dict(weights)
    np.save(path, model(ids, counts).cpu().numpy())
