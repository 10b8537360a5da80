workloads:
  digits:
    title: Handwritten digits from their principal components
    environment: requirements.txt
    command: python classify.py --seed {seed}
    profiles:
      min: {args: --components 16, data_mode: real}
      max: {args: --components 4 8 16 32 64, data_mode: real}
    metrics:
      accuracy: {scorer: json, file: out/scores.json, key: test_accuracy, at_least: 0.95, tolerance: 0.01}
    deterministic: [out/*.npy]
