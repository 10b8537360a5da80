# Careless training scripts, none of which sets a seed. benchmarks/repeats.py runs them.
workloads:
  numpy: &usual
    environment: environments/classical.yml
    code: scripts
    command: bash start.sh train_numpy.py
    env: {PLACE: /out/work, EMULATOR: ""}
    deterministic: [weights]
  scikit-learn: {<<: *usual, command: bash start.sh train_sklearn.py}
  xgboost: {<<: *usual, command: bash start.sh train_xgboost.py}
  torch-conda: {<<: *usual, environment: environments/torch-conda.yml, command: bash start.sh train_torch.py}
  torch-pypi:
    <<: *usual
    environment: environments/torch-pypi.yml
    torch_build: original
    command: bash start.sh train_torch.py
  tensorflow: {<<: *usual, environment: environments/tensorflow.yml, command: bash start.sh train_tensorflow.py}
  jax: {<<: *usual, environment: environments/jax.yml, command: bash start.sh train_jax.py}
  r: {<<: *usual, environment: environments/r.yml, command: bash start.sh train.R}
