"""Boosted trees on sampled rows and columns. XGBoost's own seed is fixed by default; the data's noise is not."""

from pathlib import Path

import xgboost
from examples import load

settings = {
    "objective": "multi:softprob",
    "num_class": 3,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "eta": 0.05,
}
model = xgboost.train(settings, xgboost.DMatrix(*load(20)), num_boost_round=100)
Path("/out/weights").write_bytes(model.save_raw())
