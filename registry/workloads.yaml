# The MLPerf EDU suite. Paths are relative to this folder.
lockfiles: ../lockfiles

suites:
  vision: {title: Image classification}
  language: {title: Language models}
  tiny: {title: Models for small devices}
  recommender: {title: Recommendation}
  systems: {title: Systems studies}

workloads:
  resnet-fashion-train:
    title: ResNet training on Fashion-MNIST
    suite: vision
    scenario: offline
    starter: true
    public:
      status: systems-only
      rationale: >-
        How long does a machine take to train a convolutional network to a fixed accuracy? Dense
        convolutions reuse each weight many times, so the answer mostly measures arithmetic.
    model: {name: Two-block ResNet, source: images/resnet_fashion_train/model.py}
    backend_policy: &training-backend
      reference: PyTorch on the CPU in float32, with portable numerics
      alternates: Native numerics, oneDNN off and CUDA are other recipes, and are reported as such.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/resnet_fashion_train]
    steps:
      - {name: train, command: python -m resnet_fashion_train.train, reads: [train]}
      - {name: evaluate, command: python -m resnet_fashion_train.evaluate, reads: [heldout], evaluation: true}
    # Keep freed activations in the heap. By default glibc hands them back to the kernel at every step.
    env: &keep-heap {MALLOC_MMAP_THRESHOLD_: 33554432, MALLOC_TRIM_THRESHOLD_: 1073741824}
    datasets: [fashion-mnist]
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params: {width: 16, epochs: 2, batch_size: 64, learning_rate: 0.006, weight_decay: 0.05}
        target: 0.6
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {width: 24, epochs: 3, batch_size: 128, learning_rate: 0.006, weight_decay: 0.05}
        runtime_budget_seconds: 90
      pro:
        axes: {width: [24, 48], batch_size: [64, 128], numerics: [portable, native]}
        repeat: 3
        runtime_budget_seconds: 360
    metrics:
      top1: &top1
        scorer: top1
        file: predictions.npy
        labels: labels.npy
        tolerance: 0.01
        description: Share of the held-out images that are classified correctly.
      samples_per_second: &samples-per-second
        scorer: rate
        key: train
        kind: performance
        unit: samples/s
        description: Training examples a second.
      time_to_train: &time-to-train
        scorer: seconds
        key: train
        kind: performance
        unit: s
        better: lower
        description: Time in the training loop, without start-up and loading.
    quality_target:
      metric: top1
      value: 0.90
      target_basis: provisional
      reference_protocol: &fashion-protocol
        profile: max
        backend: PyTorch on the CPU in float32, with portable numerics and 2 threads.
        machine_class: Any x86-64 CPU with AVX2 and 2 free cores. Each run records its fingerprint.
        dataset_mode: >-
          All of Fashion-MNIST in its standard split of 60,000 and 10,000, with pixels scaled to [0, 1] and
          no augmentation. Missing data is an error; there is no fallback.
        seeds: [0, 1, 2, 3, 4]
        aggregation: median
        artifact_policy: Keep each run's report, recipe, raw held-out outputs and signed statement.
        rerun_policy: >-
          Any change of the execution digest, which covers the code, lock, data, parameters, threads and
          numerics.
    deterministic: [model.safetensors, predictions.npy]
    series: &learning-curve
      learning-curve: {title: Learning curve, x: Step, y: Training loss}
