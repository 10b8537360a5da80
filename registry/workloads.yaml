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
      - name: evaluate
        command: python -m resnet_fashion_train.evaluate
        reads: [heldout]
        evaluation: true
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
        params:
          width: 24
          epochs: 2
          batch_size: 128
          learning_rate: 0.006
          weight_decay: 0.05
          onednn: true
        runtime_budget_seconds: 90
      pro:
        axes: {width: [24, 48], batch_size: [64, 128], numerics: [portable, native]}
        repeat: 3
        runtime_budget_seconds: 360
    metrics: &classifier-metrics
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
        backend: &protocol-backend PyTorch on the CPU in float32, with portable numerics and 2 threads.
        machine_class: &protocol-machine >-
          Any x86-64 CPU with AVX2 and 2 free cores. Each run records its fingerprint.
        dataset_mode: >-
          All of Fashion-MNIST in its standard split of 60,000 and 10,000, with pixels scaled to [0, 1] and
          no augmentation. Missing data is an error; there is no fallback.
        seeds: [0, 1, 2, 3, 4]
        aggregation: median
        artifact_policy: &protocol-artifacts Keep each run's report, recipe, outputs and signed statement.
        rerun_policy: &protocol-rerun >-
          Any change of the execution digest, which covers the code, lock, data, parameters, threads and
          numerics.
    deterministic: [model.safetensors, predictions.npy]
    series: &learning-curve
      learning-curve: {title: Learning curve, x: Step, y: Training loss}

  mobilenet-fashion-train:
    title: MobileNet training on Fashion-MNIST
    suite: vision
    scenario: offline
    public:
      status: systems-only
      rationale: >-
        Does less arithmetic mean less time? Separable convolutions need a fraction of the ResNet's
        operations, but do little with each byte that they load, so the speed-up is far smaller.
    model: {name: Three-block MobileNet, source: images/mobilenet_fashion_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/mobilenet_fashion_train]
    steps:
      - {name: train, command: python -m mobilenet_fashion_train.train, reads: [train]}
      - name: evaluate
        command: python -m mobilenet_fashion_train.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [fashion-mnist]
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params: {width: 16, epochs: 2, batch_size: 64, learning_rate: 0.008, weight_decay: 0.05}
        target: 0.6
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params:
          width: 24
          epochs: 2
          batch_size: 128
          learning_rate: 0.008
          weight_decay: 0.05
          onednn: true
        runtime_budget_seconds: 90
      pro:
        axes: {width: [24, 48], threads: [1, 2]}
        repeat: 3
        runtime_budget_seconds: 240
    metrics: *classifier-metrics
    quality_target:
      metric: top1
      value: 0.88
      target_basis: provisional
      reference_protocol: *fashion-protocol
    deterministic: [model.safetensors, predictions.npy]
    series: *learning-curve

  resnet-cifar100-train:
    title: ResNet training on CIFAR-100
    suite: vision
    scenario: training
    public:
      status: experimental
      rationale: >-
        What do colour photographs and a hundred classes cost, against Fashion-MNIST's ten? `max` has not
        been run on the real archive, so its target is only ten times chance. `min` runs the same network on
        the Fashion-MNIST micro-shard.
    model: {name: Three-block ResNet, source: images/resnet_cifar100_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/resnet_fashion_train, ../images/resnet_cifar100_train]
    steps:
      - {name: train, command: python -m resnet_cifar100_train.train, reads: [train]}
      - name: evaluate
        command: python -m resnet_cifar100_train.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [cifar100]
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params: {channels: 1, width: 12, epochs: 2, batch_size: 48, learning_rate: 0.02, weight_decay: 0.05}
        target: 0.45
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {channels: 3, width: 24, epochs: 3, batch_size: 128, learning_rate: 0.006, weight_decay: 0.05}
        runtime_budget_seconds: 120
      pro:
        axes: {width: [24, 48], epochs: [3, 12]}
        repeat: 3
        runtime_budget_seconds: 1800
    metrics: *classifier-metrics
    quality_target: {metric: top1, value: 0.10, target_basis: functional}
    deterministic: [model.safetensors, predictions.npy]
    series: *learning-curve

  anomaly-ae-train:
    title: Autoencoder anomaly detection on MNIST
    suite: tiny
    scenario: offline
    starter: true
    public:
      status: systems-only
      rationale: >-
        Can a model small enough for a sensor flag what it has never seen, and how much of that is learned?
        Its steps are so short that the framework's overhead weighs as much as the arithmetic.
    model: {name: Dense autoencoder, source: images/anomaly_ae_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/anomaly_ae_train]
    steps:
      - {name: train, command: python -m anomaly_ae_train.train, reads: [train]}
      - name: evaluate
        command: python -m anomaly_ae_train.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [mnist]
    # In the micro-shard these classes are sandals, against dresses, bags and ankle boots.
    prepare_params: {normal: 5, anomalies: [3, 8, 9]}
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params: {hidden: 64, code: 16, epochs: 25, batch_size: 32, learning_rate: 0.005, weight_decay: 0.01}
        target: 0.8
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {hidden: 128, code: 16, epochs: 30, batch_size: 64, learning_rate: 0.005, weight_decay: 0.01}
        runtime_budget_seconds: 45
      pro:
        axes: {code: [4, 16, 64], threads: [1, 2]}
        repeat: 3
        runtime_budget_seconds: 60
    metrics:
      auroc:
        scorer: auroc
        file: scores.npy
        labels: labels.npy
        tolerance: 0.01
        description: Held-out area under the ROC curve, averaged over the anomalous classes.
      gain_over_untrained:
        scorer: auroc_gain
        file: scores.npy
        against: untrained-scores.npy
        labels: labels.npy
        at_least: 0.2
        tolerance: 0.02
        description: How much of that area the same network lacks before training.
      samples_per_second: *samples-per-second
      time_to_train: *time-to-train
    quality_target:
      metric: auroc
      value: 0.93
      target_basis: provisional
      reference_protocol:
        profile: max
        backend: *protocol-backend
        machine_class: *protocol-machine
        dataset_mode: >-
          MNIST, with pixels scaled to [0, 1]. It trains on the training set's fives, and tells the test set's
          fives from its threes, eights and nines. Missing data is an error; there is no fallback.
        seeds: [0, 1, 2, 3, 4]
        aggregation: median
        artifact_policy: *protocol-artifacts
        rerun_policy: *protocol-rerun
    deterministic: [model.safetensors, scores.npy, untrained-scores.npy]
    series: *learning-curve

  dlrm-movielens-train:
    title: DLRM training on MovieLens 100K
    suite: recommender
    scenario: offline
    public:
      status: systems-only
      rationale: >-
        Where does the time go when most weights sit in embedding tables? A step reads a few rows, yet a dense
        optimiser rewrites them all, so the cost follows the tables' size and not the batch's. It carries no
        public score, since that use of MovieLens needs an approval.
    model: {name: Small DLRM, source: images/dlrm_movielens_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/dlrm_movielens_train]
    steps:
      - {name: train, command: python -m dlrm_movielens_train.train, reads: [train]}
      - name: evaluate
        command: python -m dlrm_movielens_train.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [movielens-100k]
    profiles:
      min:
        datasets: [ratings-synthetic]
        data_mode: synthetic
        params: {table_rows: 128, width: 8, epochs: 6, batch_size: 64, learning_rate: 0.01, weight_decay: 0.1}
        target: 0.75
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params:
          table_rows: 2048
          width: 16
          epochs: 3
          batch_size: 256
          learning_rate: 0.005
          weight_decay: 0.1
        runtime_budget_seconds: 45
      pro:
        axes: {table_rows: [2048, 131072], batch_size: [256, 1024]}
        repeat: 3
        runtime_budget_seconds: 120
    metrics:
      roc_auc:
        scorer: auroc
        file: scores.npy
        labels: labels.npy
        tolerance: 0.01
        description: Area under the ROC curve for held-out ratings of four stars or more.
      samples_per_second: *samples-per-second
      time_to_train: *time-to-train
    quality_target: {metric: roc_auc, value: 0.75, target_basis: provisional}
    deterministic: [model.safetensors, scores.npy]
    series: *learning-curve

  pruning:
    title: Pruning the trained ResNet
    suite: systems
    scenario: inference
    public:
      status: systems-only
      rationale: >-
        Does a network with half its weights run in half the time? Scattered zeros keep the accuracy and save
        no time in a dense kernel. Removing whole channels saves time, and costs more accuracy.
    model: &trained-resnet {name: Two-block ResNet, source: The checkpoint of resnet-fashion-train}
    backend_policy: &inference-backend
      reference: PyTorch on the CPU, with native numerics
      alternates: Portable numerics and other thread counts are other recipes, and are reported as such.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/resnet_fashion_train, ../images/pruning]
    steps:
      - {name: prune, command: python -m pruning.prune, reads: [train]}
      - name: evaluate
        command: python -m pruning.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [fashion-mnist]
    shared_checkpoint: &resnet-checkpoint
      workload: resnet-fashion-train
      artifact_policy: From a verified, passing run at the same profile, which is kept with the result.
    quality_dependency: resnet-fashion-train
    numerics: native
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params: {sparsity: 0.5, curve: [0.75], sample_size: 200, batch_size: 64, timing_seconds: 0.02}
        target: 0.6
        bounds:
          structured_top1: {at_least: 0.5}
          dense_top1: {at_least: 0.6}
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params:
          sparsity: 0.5
          curve: [0.25, 0.75, 0.9]
          sample_size: 2000
          batch_size: 64
          timing_seconds: 0.4
        runtime_budget_seconds: 60
      pro:
        axes: {sparsity: [0.25, 0.5, 0.75, 0.9], batch_size: [1, 64]}
        repeat: 3
        # The sweep is meant to find where accuracy gives way, so it only has to stay well above chance.
        target: 0.3
        bounds:
          structured_top1: {at_least: 0.3}
          zero_share: {at_least: 0.24, at_most: 0.91}
          structured_size: {at_most: 0.9}
        runtime_budget_seconds: 60
    metrics:
      unstructured_top1:
        scorer: top1
        file: unstructured-predictions.npy
        labels: labels.npy
        tolerance: 0.01
        description: Held-out accuracy with the smallest weights zeroed.
      structured_top1:
        scorer: top1
        file: structured-predictions.npy
        labels: labels.npy
        at_least: 0.75
        tolerance: 0.01
        description: Held-out accuracy with the weakest channels removed.
      dense_top1:
        scorer: top1
        file: dense-predictions.npy
        labels: labels.npy
        at_least: 0.90
        tolerance: 0.01
        description: Held-out accuracy before pruning.
      zero_share:
        scorer: mean
        file: zeros.npy
        at_least: 0.49
        at_most: 0.51
        description: Share of the blocks' 3x3 weights that are zero after unstructured pruning.
      structured_size:
        scorer: file_bytes
        file: structured.safetensors
        against: dense.safetensors
        better: lower
        at_most: 0.8
        description: Size of the file with channels removed, over the dense one's.
      dense_latency:
        scorer: time_per_item
        key: dense
        kind: performance
        unit: ms
        better: lower
        description: Time for one batch before pruning.
      unstructured_speedup:
        scorer: speedup
        key: unstructured
        options: {over: dense}
        kind: performance
        unit: x
        description: Speed with weights zeroed, over the dense speed.
      structured_speedup:
        scorer: speedup
        key: structured
        options: {over: dense}
        kind: performance
        unit: x
        description: Speed with channels removed, over the dense speed.
    quality_target: {metric: unstructured_top1, value: 0.87, target_basis: functional}
    deterministic: ["*.safetensors", "*.npy"]
    series:
      accuracy: {title: Accuracy against sparsity, x: Sparsity, y: Top-1 on a sample of training images}
      latency: {title: Latency against sparsity, x: Sparsity, y: Median time for a batch (ms)}

  quantization:
    title: The trained ResNet in int8
    suite: systems
    scenario: inference
    public:
      status: systems-only
      rationale: >-
        What does storing and computing a network in 8-bit integers save, and what does it cost? The bytes
        fall almost fourfold. The time depends on the batch, and on the CPU's integer instructions.
    model: *trained-resnet
    backend_policy:
      reference: PyTorch on the CPU, with oneDNN's int8 kernels and native numerics
      alternates: The parameter int8_engine picks fbgemm or qnnpack. That is another recipe.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/resnet_fashion_train, ../images/quantization]
    steps:
      - {name: quantize, command: python -m quantization.quantize, reads: [train]}
      - name: evaluate
        command: python -m quantization.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [fashion-mnist]
    shared_checkpoint: *resnet-checkpoint
    quality_dependency: resnet-fashion-train
    numerics: native
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params:
          weight_bits: 8
          int8_engine: onednn
          sample_size: 200
          batch_size: 64
          curve: [1]
          timing_seconds: 0.02
        target: 0.6
        bounds:
          agreement: {at_least: 0.9}
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params:
          weight_bits: 8
          int8_engine: onednn
          sample_size: 1000
          batch_size: 64
          curve: [1, 4, 16, 256]
          timing_seconds: 0.4
        runtime_budget_seconds: 60
      pro:
        # Fewer bits show the loss of accuracy. Each weight still takes a byte.
        axes: {weight_bits: [8, 6, 4], int8_engine: [onednn, qnnpack]}
        repeat: 3
        target: 0.8
        bounds:
          agreement: {at_least: 0.85}
        runtime_budget_seconds: 90
    metrics:
      int8_top1:
        scorer: top1
        file: int8-predictions.npy
        labels: labels.npy
        tolerance: 0.01
        description: Held-out accuracy in int8.
      float32_top1:
        scorer: top1
        file: float32-predictions.npy
        labels: labels.npy
        tolerance: 0.01
        description: Held-out accuracy in float32.
      agreement:
        scorer: agreement
        file: int8-predictions.npy
        against: float32-predictions.npy
        at_least: 0.97
        tolerance: 0.01
        description: Share of the held-out images that both forms put in the same class.
      int8_bytes:
        scorer: file_bytes
        file: int8.safetensors
        unit: B
        better: lower
        description: Size of the int8 file, with its scales and biases.
      size_ratio:
        scorer: file_bytes
        file: int8.safetensors
        against: float32.safetensors
        better: lower
        at_most: 0.3
        description: Size of the int8 file, over the float32 one's.
      float32_latency:
        scorer: time_per_item
        key: float32
        kind: performance
        unit: ms
        better: lower
        description: Time for one batch in float32.
      int8_latency:
        scorer: time_per_item
        key: int8
        kind: performance
        unit: ms
        better: lower
        description: Time for one batch in int8.
      int8_speedup:
        scorer: speedup
        key: int8
        options: {over: float32}
        kind: performance
        unit: x
        description: Speed in int8, over that in float32.
    quality_target: {metric: int8_top1, value: 0.89, target_basis: functional}
    deterministic: ["*.safetensors", "*.npy"]
    series:
      latency:
        title: Latency against batch size
        x: Images in a batch
        y: Median time for a batch (ms)
        x_scale: log
        y_scale: log

  distributed-training:
    title: Data-parallel training on gloo ranks
    suite: systems
    scenario: training
    public:
      status: systems-only
      rationale: >-
        Does splitting each batch among processes train the same model, and what does it cost? The ranks
        exchange every gradient at every step, so small batches and wide layers leave them mostly
        communicating. They share one machine, and talk over its loopback.
    model: {name: Two-layer perceptron, source: images/distributed_training/model.py}
    backend_policy:
      reference: PyTorch on the CPU in float32, with gloo and portable numerics
      alternates: Other numbers of ranks and native numerics are other recipes, and are reported as such.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/distributed_training]
    steps:
      - {name: train, command: python -m distributed_training.train, reads: [train]}
      - name: evaluate
        command: python -m distributed_training.evaluate
        reads: [heldout]
        evaluation: true
    env: *keep-heap
    datasets: [fashion-mnist]
    profiles:
      min:
        datasets: [fashion-mnist-micro]
        data_mode: micro-shard
        params: {ranks: 2, hidden: 64, epochs: 4, batch_size: 128, learning_rate: 0.05}
        target: 0.6
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {ranks: 2, hidden: 256, epochs: 3, batch_size: 256, learning_rate: 0.05}
        runtime_budget_seconds: 60
      pro:
        axes: {ranks: [1, 2, 4], batch_size: [256, 512], hidden: [256, 1024]}
        bounds:
          ranks: {at_least: 1}
        repeat: 3
        runtime_budget_seconds: 180
    metrics:
      top1: *top1
      one_process_error:
        scorer: relative_error
        file: train-change.npy
        against: one-process-change.npy
        better: lower
        at_most: 0.001
        tolerance: 0.001
        description: Distance between what the ranks and one process did to the weights.
      ranks:
        scorer: ranks
        at_least: 2
        description: Ranks that took part.
      samples_per_second: *samples-per-second
      time_to_train: *time-to-train
      communication_share:
        scorer: time_ratio
        key: communicate
        options: {over: train}
        kind: performance
        better: lower
        description: Share of rank 0's training time in all-reduce, waiting included.
      speedup:
        scorer: speedup
        key: train
        options: {over: one-process}
        kind: performance
        unit: x
        description: Speed of the ranks, over that of one process with all the threads.
    quality_target: {metric: top1, value: 0.82, target_basis: functional}
    deterministic: [model.safetensors, "*.npy"]
    series: *learning-curve

  kernels:
    title: Kernels on a roofline
    suite: systems
    scenario: inference
    starter: true
    public:
      status: systems-only
      rationale: >-
        Is a kernel held back by memory or by arithmetic? Its operations for each byte place it under a roof
        that is measured on this machine. The inputs are random, since these kernels' time does not depend
        on the values.
    model: {name: "Matrix multiplication, convolution and attention", source: images/kernels/cases.py}
    backend_policy:
      reference: PyTorch on the CPU, with OpenBLAS, oneDNN, fused attention and native numerics
      alternates: The parameters precision, onednn and attention_kernel each give another recipe.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/kernels]
    steps:
      - {name: measure, command: python -m kernels.measure}
    env: *keep-heap
    numerics: native
    profiles:
      min:
        data_mode: synthetic
        params:
          matmul_sizes: [1, 32]
          convolution_sizes: [2, 16]
          attention_sizes: [16, 64]
          precision: float32
          attention_kernel: fused
          stream_mebibytes: 16
          timing_seconds: 0.02
        runtime_budget_seconds: 30
      max:
        data_mode: synthetic
        params:
          matmul_sizes: [1, 4, 16, 64, 256, 1024]
          convolution_sizes: [1, 4, 16, 64, 128]
          attention_sizes: [16, 64, 256, 1024]
          precision: float32
          attention_kernel: fused
          onednn: true
          stream_mebibytes: 512
          timing_seconds: 0.3
        runtime_budget_seconds: 60
      pro:
        axes: {precision: [float32, float64], attention_kernel: [fused, plain], onednn: [true, false]}
        repeat: 3
        runtime_budget_seconds: 90
    metrics:
      matmul_error:
        scorer: relative_error
        file: matmul.npy
        against: matmul-reference.npy
        better: lower
        at_most: 0.0001
        tolerance: 0.0001
        description: Distance of the timed matmul from its definition in float64.
      convolution_error:
        scorer: relative_error
        file: convolution.npy
        against: convolution-reference.npy
        better: lower
        at_most: 0.0001
        tolerance: 0.0001
        description: Distance of the timed convolution from its definition in float64.
      attention_error:
        scorer: relative_error
        file: attention.npy
        against: attention-reference.npy
        better: lower
        at_most: 0.0001
        tolerance: 0.0001
        description: Distance of the timed attention from its definition in float64.
      matmul_rate:
        scorer: rate
        key: matmul
        kind: performance
        unit: GFLOP/s
        description: Of the largest matrix multiplication.
      convolution_rate:
        scorer: rate
        key: convolution
        kind: performance
        unit: GFLOP/s
        description: Of the largest convolution.
      attention_rate:
        scorer: rate
        key: attention
        kind: performance
        unit: GFLOP/s
        description: Of attention over the most tokens.
      bandwidth:
        scorer: rate
        key: stream
        kind: performance
        unit: GB/s
        description: Of summing one large array. It sets the slope of the roof.
    deterministic: ["*.npy"]
    series:
      roofline: {title: Roofline, x: Intensity (FLOP/byte), y: GFLOP/s, x_scale: log, y_scale: log}

  memory-hierarchy:
    title: Bandwidth and latency of the memory hierarchy
    suite: systems
    scenario: inference
    public:
      status: systems-only
      rationale: >-
        What does it cost when data outgrows a cache? Streaming hides much of the distance to memory, and
        dependent loads, like those of an embedding table, pay all of it. Latencies include a few cycles of
        loop, and for large sets the misses of the TLB.
    model: {name: Streaming reads and pointer chasing, source: images/memory_hierarchy/measure.py}
    backend_policy:
      reference: NumPy on one core, with native numerics
      alternates: The parameters stride_bytes and shuffle each give another recipe.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/memory_hierarchy]
    steps:
      - {name: measure, command: python -m memory_hierarchy.measure}
    numerics: native
    profiles:
      min:
        data_mode: synthetic
        params: {largest_mebibytes: 4, stride_bytes: 64, shuffle: true, timing_seconds: 0.01}
        runtime_budget_seconds: 30
      max:
        data_mode: synthetic
        params: {largest_mebibytes: 512, stride_bytes: 64, shuffle: true, timing_seconds: 0.15}
        runtime_budget_seconds: 60
      pro:
        axes: {stride_bytes: [64, 256, 4096], shuffle: [true, false]}
        repeat: 3
        runtime_budget_seconds: 60
    metrics:
      chase_agreement:
        scorer: agreement
        file: latency-found.npy
        against: latency-expected.npy
        at_least: 1
        description: Share of the sampled hops that landed where the cycle says.
      stream_agreement:
        scorer: agreement
        file: bandwidth-found.npy
        against: bandwidth-expected.npy
        at_least: 1
        description: Share of the working sets in which streaming found the planted word.
      smallest_set_bandwidth:
        scorer: rate
        key: bandwidth-smallest
        kind: performance
        unit: GB/s
        description: Reading 8 KiB over and over.
      largest_set_bandwidth:
        scorer: rate
        key: bandwidth-largest
        kind: performance
        unit: GB/s
        description: Reading the largest working set.
      smallest_set_latency:
        scorer: time_per_item
        key: latency-smallest
        kind: performance
        unit: ns
        better: lower
        description: One dependent load within 8 KiB.
      largest_set_latency:
        scorer: time_per_item
        key: latency-largest
        kind: performance
        unit: ns
        better: lower
        description: One dependent load within the largest working set.
    deterministic: ["*.npy"]
    series:
      bandwidth:
        title: Bandwidth against working set
        x: Working set (bytes)
        y: GB/s
        x_scale: log
        marks: cache-sizes
      latency:
        title: Latency against working set
        x: Working set (bytes)
        y: Time for a load (ns)
        x_scale: log
        y_scale: log
        marks: cache-sizes
