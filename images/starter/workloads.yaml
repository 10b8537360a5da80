workloads:
  my-experiment:
    environment: requirements.txt  # or environment.yml, or pyproject.toml
    command: python run.py --seed {seed}  # runs in a writable copy of this folder
    profiles:
      min: {args: --steps 200, data_mode: synthetic}
      max: {args: --steps 5000, data_mode: synthetic}
    metrics:
      accuracy: {scorer: json, file: metrics.json, key: accuracy, tolerance: 0.02}
    deterministic: [weights.npy]  # outputs that a rerun should give bit for bit
