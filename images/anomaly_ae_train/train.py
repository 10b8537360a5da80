"""Train on normal images alone. The autoencoder never sees an anomaly."""

from anomaly_ae_train.model import autoencoder, reconstruction_errors
from runtime import torch_setup
from runtime.classify import read_images
from runtime.fit import fit

job = torch_setup.start()
pixels = read_images(job.datasets[0] / "train").flatten(1).to(job.device)  # (N, 784)
model = autoencoder(job.params["hidden"], job.params["code"]).to(job.device)
fit(job, model, len(pixels), lambda rows: reconstruction_errors(model, pixels[rows]).mean())
