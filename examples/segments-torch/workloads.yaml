workloads:
  next-character:
    title: A next-character model, trained in six segments
    environment: environment.yml
    stages:
      train:
        code: [train.py]
        command: python train.py --epochs 6 --stop-after {segment}
        segments: 6
        state: checkpoints
        metrics:
          accuracy: {scorer: stdout, pattern: 'accuracy (\S+)', at_least: 0.4}
    profiles:
      min: {data_mode: real, threads: 1}
