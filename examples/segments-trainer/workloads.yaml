workloads:
  tiny-gpt:
    title: A small GPT-2, trained by Hugging Face's Trainer in four segments
    environment: environment.yml
    stages:
      train:
        code: [train.py]
        command: python train.py --epochs 4 --stop-after {segment}
        segments: 4
        state: checkpoints
        metrics:
          loss: {scorer: stdout, pattern: 'held-out loss (\S+)', better: lower, at_most: 3.1}
    profiles:
      min: {data_mode: real, threads: 1}
