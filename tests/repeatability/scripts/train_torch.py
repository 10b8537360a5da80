"""A convolutional network with batch and layer normalisation and dropout, fed by a loader's workers."""

import torch
from examples import load
from torch import nn

data = torch.utils.data.TensorDataset(*map(torch.from_numpy, load(1, 8, 8)))
sampler = torch.utils.data.RandomSampler(data, replacement=True, num_samples=100 * 16)
model = nn.Sequential(
    *(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten()),
    *(nn.Linear(128, 64), nn.LayerNorm(64), nn.Tanh(), nn.Dropout(0.1), nn.Linear(64, 3)),
)
optimizer = torch.optim.Adam(model.parameters())
for x, y in torch.utils.data.DataLoader(data, batch_size=16, sampler=sampler, num_workers=2):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
nn.utils.parameters_to_vector(model.parameters()).detach().numpy().tofile("/out/weights")
