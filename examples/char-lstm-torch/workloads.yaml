workloads:
  char-lstm:
    title: A character-level LSTM on Python's help text
    environment: environment.yml
    command: bash train.sh --seed {seed}
    profiles:
      min: {args: --steps 60, data_mode: real}
      max: {args: --steps 2000, data_mode: real}
    metrics:
      bits_per_character:
        scorer: stdout
        pattern: 'bits per character: (\S+)'
        better: lower
        at_most: 4
        tolerance: 0.05
    deterministic: [checkpoints/model.pt]
