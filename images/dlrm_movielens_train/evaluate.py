"""Score each held-out pair of user and film."""

import numpy as np
from safetensors.torch import load_file

from dlrm_movielens_train.model import Dlrm, read_features
from runtime import torch_setup

job = torch_setup.start()
model = Dlrm(job.params["table_rows"], job.params["width"]).to(job.device).requires_grad_(False)
model.load_state_dict(load_file(job.earlier / "model.safetensors"))
scores = model(*read_features(job.datasets[0] / "heldout", job.device))
np.save(job.output / "scores.npy", scores.cpu().numpy())
