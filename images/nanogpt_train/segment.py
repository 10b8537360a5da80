"""Train one segment, from the state that the one before it left. The last ends with the weights of `train`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nanogpt_train.evaluate import heldout_losses
from nanogpt_train.model import save
from nanogpt_train.train import new_model, new_optimizer, train
from runtime.torch_setup import start

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("segment", type=int, help="counted from 1")
parser.add_argument("--of", type=int, required=True, help="the number of segments")
parser.add_argument("--state", type=Path, required=True)
options = parser.parse_args()

job = replace(start(), datasets=[Path()])  # an earlier stage has split the text into the working copy
steps = job.params["steps"]
if not 1 <= options.segment <= options.of <= steps:
    raise SystemExit(f"There is no segment {options.segment} of {options.of} in a training of {steps} steps.")
model = new_model(job)
optimizer = new_optimizer(model)

if options.segment > 1:
    state = torch.load(options.state)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    torch.set_rng_state(state["generator"])  # it draws the batches

first, stop = (steps * done // options.of for done in (options.segment - 1, options.segment))
train(model, optimizer, job, range(first, stop))
state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "generator": torch.get_rng_state()}
torch.save(state, options.state)

if options.segment == options.of:
    save(model, job.output / "model.safetensors")
    np.save(job.output / "losses.npy", heldout_losses(model, job))
