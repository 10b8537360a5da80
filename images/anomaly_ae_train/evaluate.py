"""Score each held-out image by its reconstruction error, before, during and after training.

The untrained scores are the control. Some anomalies stand out by their amount of ink alone, and finding
those takes no learning.
"""

import numpy as np

from anomaly_ae_train.model import autoencoder, reconstruction_errors
from runtime import torch_setup
from runtime.checkpoints import saved_weights
from runtime.classify import read_images

job = torch_setup.start()
pixels = read_images(job.datasets[0] / "heldout").flatten(1).to(job.device)
# The same seed as in training gives the very weights that training started from.
model = autoencoder(job.params["hidden"], job.params["code"]).to(job.device).requires_grad_(False)
np.save(job.output / "untrained-scores.npy", reconstruction_errors(model, pixels).cpu().numpy())

for weights, path in saved_weights(job, "scores.npy"):
    model.load_state_dict(weights)
    np.save(path, reconstruction_errors(model, pixels).cpu().numpy())
