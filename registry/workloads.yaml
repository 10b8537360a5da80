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
      status: score-bearing
      rationale: >-
        How long does a machine take to train a convolutional network to a fixed accuracy? Dense
        convolutions reuse each weight many times, so the answer mostly measures arithmetic.
    model: {name: Two-block ResNet, source: images/resnet_fashion_train/model.py}
    backend_policy: &training-backend
      reference: PyTorch on the CPU in float32, with portable numerics
      alternates: Native numerics, oneDNN off and CUDA are other recipes, and are reported as such.
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/resnet_fashion_train]
    only_imported: true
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
    metrics:
      top1: &top1
        scorer: top1
        file: predictions.npy
        labels: labels.npy
        tolerance: 0.0064
        description: Share of the held-out images that are classified correctly.
      samples_per_second: &samples-per-second
        scorer: rate
        key: train
        kind: performance
        unit: samples/s
        description: Training examples a second.
      time_to_train: &time-to-train
        scorer: time_to_target
        key: train
        file: checkpoints/*.npy
        kind: performance
        unit: s
        better: lower
        description: Training time up to the first of eight checkpoints that meets the target.
    quality_target:
      metric: top1
      value: 0.9053
      target_basis: reference_runs
      reference_runs: 5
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
    deterministic: &trained [model.safetensors, "*.safetensors", "*.npy"]  # the wildcards take in checkpoints/
    series: &learning-curve
      learning-curve: {title: Learning curve, x: Step, y: Training loss}

  mobilenet-fashion-train:
    title: MobileNet training on Fashion-MNIST
    suite: vision
    scenario: offline
    public:
      status: score-bearing
      rationale: >-
        Does less arithmetic mean less time? Separable convolutions need a fraction of the ResNet's
        operations, but do little with each byte that they load, so the speed-up is far smaller.
    model: {name: Three-block MobileNet, source: images/mobilenet_fashion_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/mobilenet_fashion_train]
    only_imported: true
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
    metrics:
      top1: {<<: *top1, tolerance: 0.018}
      samples_per_second: *samples-per-second
      time_to_train: *time-to-train
    quality_target:
      metric: top1
      value: 0.88
      target_basis: reference_runs
      reference_runs: 5
      reference_protocol: *fashion-protocol
    deterministic: *trained
    series: *learning-curve

  resnet-cifar100-train:
    title: ResNet training on CIFAR-100
    suite: vision
    scenario: training
    public:
      status: experimental
      rationale: >-
        What do colour photographs and a hundred classes cost, against Fashion-MNIST's ten? The target is
        provisional: one run at seed 0 gave 38.6%, on a copy of the images that was in another order than
        the archive. `min` runs the same network on the Fashion-MNIST micro-shard.
    model: {name: Three-block ResNet, source: images/resnet_cifar100_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/resnet_fashion_train, ../images/resnet_cifar100_train]
    only_imported: true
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
        runtime_budget_seconds: 150
      pro:
        axes: {width: [24, 48], epochs: [3, 12]}
        repeat: 3
        runtime_budget_seconds: 1800
    metrics:
      top1: {<<: *top1, tolerance: 0.01}
      samples_per_second: *samples-per-second
      time_to_train: *time-to-train
    quality_target: {metric: top1, value: 0.35, target_basis: provisional}
    deterministic: *trained
    series: *learning-curve

  anomaly-ae-train:
    title: Autoencoder anomaly detection on MNIST
    suite: tiny
    scenario: offline
    starter: true
    public:
      status: score-bearing
      rationale: >-
        Can a model small enough for a sensor flag what it has never seen, and how much of that is learned?
        Its steps are so short that the framework's overhead weighs as much as the arithmetic.
    model: {name: Dense autoencoder, source: images/anomaly_ae_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/anomaly_ae_train]
    only_imported: true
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
        axes: {code: [4, 16, 64], threads: [1, 2], device: [cpu, cuda]}
        target: 0.93
        repeat: 5
        runtime_budget_seconds: 60
    metrics:
      auroc:
        scorer: auroc
        file: scores.npy
        labels: labels.npy
        tolerance: 0.021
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
      value: 0.961
      target_basis: reference_runs
      reference_runs: 5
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
    deterministic: *trained
    series: *learning-curve

  dlrm-movielens-train:
    title: DLRM training on MovieLens 100K
    suite: recommender
    scenario: offline
    public:
      status: systems-only
      rationale: >-
        Where does the time go when most weights sit in embedding tables? A step reads a few rows, yet a dense
        optimiser rewrites them all, so the cost follows the tables' size and not the batch's. The tables are
        padded until they outgrow a laptop's caches. It carries no public score, since that use of MovieLens
        needs an approval.
    model: {name: Small DLRM, source: images/dlrm_movielens_train/model.py}
    backend_policy: *training-backend
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/dlrm_movielens_train]
    only_imported: true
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
        params:
          {used_rows: 128, table_rows: 1024, width: 8, epochs: 6, batch_size: 64, learning_rate: 0.01, weight_decay: 0.1}
        target: 0.75
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params:
          used_rows: 2048
          table_rows: 262144  # 32 MiB of weights, and 128 MiB with gradients and AdamW's two moments
          width: 16
          epochs: 3
          batch_size: 256
          learning_rate: 0.005
          weight_decay: 0.1
        runtime_budget_seconds: 90
      pro:
        axes: {table_rows: [2048, 32768, 262144], batch_size: [256, 1024]}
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
      update_share:
        scorer: time_ratio
        key: update
        options: {over: train}
        kind: performance
        better: lower
        description: Share of the training time in which the optimiser rewrites the weights.
    quality_target: {metric: roc_auc, value: 0.75, target_basis: provisional}
    deterministic: *trained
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
    only_imported: true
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
        time_boxed: true
        key: dense
        kind: performance
        unit: ms
        better: lower
        description: Time for one batch before pruning.
      unstructured_speedup:
        scorer: speedup
        time_boxed: true
        key: unstructured
        options: {over: dense}
        kind: performance
        unit: x
        description: Speed with weights zeroed, over the dense speed.
      structured_speedup:
        scorer: speedup
        time_boxed: true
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
    only_imported: true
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
        time_boxed: true
        key: float32
        kind: performance
        unit: ms
        better: lower
        description: Time for one batch in float32.
      int8_latency:
        scorer: time_per_item
        time_boxed: true
        key: int8
        kind: performance
        unit: ms
        better: lower
        description: Time for one batch in int8.
      int8_speedup:
        scorer: speedup
        time_boxed: true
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
    only_imported: true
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
      top1: {<<: *top1, tolerance: 0.01}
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
      training_time: &training-time
        scorer: seconds
        key: train
        kind: performance
        unit: s
        better: lower
        description: Time for a fixed number of steps, without start-up and loading.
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
    only_imported: true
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
        time_boxed: true
        key: matmul
        kind: performance
        unit: GFLOP/s
        description: Of the largest matrix multiplication.
      convolution_rate:
        scorer: rate
        time_boxed: true
        key: convolution
        kind: performance
        unit: GFLOP/s
        description: Of the largest convolution.
      attention_rate:
        scorer: rate
        time_boxed: true
        key: attention
        kind: performance
        unit: GFLOP/s
        description: Of attention over the most tokens.
      bandwidth:
        scorer: rate
        time_boxed: true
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
    only_imported: true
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
        time_boxed: true
        key: bandwidth-smallest
        kind: performance
        unit: GB/s
        description: Reading 8 KiB over and over.
      largest_set_bandwidth:
        scorer: rate
        time_boxed: true
        key: bandwidth-largest
        kind: performance
        unit: GB/s
        description: Reading the largest working set.
      smallest_set_latency:
        scorer: time_per_item
        time_boxed: true
        key: latency-smallest
        kind: performance
        unit: ns
        better: lower
        description: One dependent load within 8 KiB.
      largest_set_latency:
        scorer: time_per_item
        time_boxed: true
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

  nanogpt-train:
    title: Character GPT training on Shakespeare
    suite: language
    scenario: offline
    starter: true
    public:
      status: score-bearing
      rationale: >-
        How long does a machine take to train a transformer to a fixed loss? Most of the time goes to
        matrix products, and the rest shows what many small operations cost in an eager framework.
    model: &gpt-model {name: Character GPT with rotary positions, source: images/nanogpt_train/model.py}
    backend_policy: &gpt-training-backend
      reference: PyTorch on the CPU in float32, with portable numerics and fused attention
      alternates: Native numerics, plain attention and CUDA are other recipes, and are reported as such.
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/nanogpt_train]
    only_imported: true
    steps:
      - {name: train, command: python -m nanogpt_train.train, reads: [train]}
      - {name: evaluate, command: python -m nanogpt_train.evaluate, reads: [heldout], evaluation: true}
    env: *keep-heap
    datasets: [tinyshakespeare]
    profiles:
      min:
        datasets: [prompt-suite-text]
        data_mode: tiny
        params: {layers: 2, width: 64, context: 32, attention: fused, steps: 60, batch_size: 16, learning_rate: 0.006}
        target: 2.7
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {layers: 3, width: 96, context: 64, attention: fused, steps: 1100, batch_size: 16, learning_rate: 0.004}
        runtime_budget_seconds: 90
      pro:
        axes: {width: [96, 160], attention: [fused, plain], numerics: [portable, native]}
        target: 1.85
        repeat: 3
        runtime_budget_seconds: 240
    metrics:
      loss: &gpt-loss
        scorer: mean_loss
        file: losses.npy
        labels: next.npy
        unit: nats/character
        better: lower
        tolerance: 0.072
        description: Cross-entropy over every character of the held-out text.
      samples_per_second: &gpt-samples-per-second
        scorer: rate
        key: train
        kind: performance
        unit: samples/s
        description: Training windows a second, each as long as the context.
      time_to_train: *time-to-train
    quality_target:
      metric: loss
      value: 1.845
      target_basis: reference_runs
      reference_runs: 5
      reference_protocol:
        profile: max
        backend: PyTorch on the CPU in float32, with portable numerics and 2 threads.
        machine_class: Any x86-64 CPU with AVX2 and 2 free cores. Each run records its fingerprint.
        dataset_mode: >-
          The first nine tenths of tinyshakespeare for training. The loss is over the whole last tenth, in
          windows of 64 characters that do not overlap. Missing data is an error; there is no fallback.
        seeds: [0, 1, 2, 3, 4]
        aggregation: median
        artifact_policy: Keep each run's report, recipe, per-character losses and signed statement.
        rerun_policy: >-
          Any change of the execution digest, which covers the code, lock, data, parameters, threads and
          numerics.
    deterministic: *trained
    series: &gpt-learning-curve
      learning-curve: {title: Learning curve, x: Step, y: Training loss}

  nanogpt-prefill:
    title: Prompt processing with the trained GPT
    suite: language
    scenario: offline
    public:
      status: performance-bearing
      rationale: >-
        Why does a model read tokens so much faster than it writes them? A prompt's tokens are all known,
        so one pass serves them together and each weight is fetched once. Compare with nanogpt-decode.
    model: *gpt-model
    backend_policy: &gpt-inference-backend
      reference: PyTorch on the CPU in float32, with native numerics and fused attention
      alternates: Plain attention and bfloat16 are other recipes, checked against the same float32 model.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/nanogpt_train, ../images/nanogpt_inference, ../images/nanogpt_prefill]
    only_imported: true
    steps:
      - {name: prefill, command: python -m nanogpt_prefill.prefill, reads: [heldout]}
      - {name: check, command: python -m nanogpt_prefill.check_logits, reads: [heldout], evaluation: true}
    env: *keep-heap
    datasets: [tinyshakespeare]
    shared_checkpoint: &gpt-checkpoint
      workload: nanogpt-train
      artifact_policy: >-
        The weights come from a verified, passing run of nanogpt-train at the same profile. That run is
        kept whole inside this one.
    quality_dependency: nanogpt-train
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-text]
        data_mode: tiny
        params: {attention: fused, precision: float32, prompts: 32, prompt_tokens: 32, queries: 64, batch_size: 16}
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {attention: fused, precision: float32, prompts: 256, prompt_tokens: 64, queries: 24576, batch_size: 32}
        threads: 1  # two threads also time how far apart their cores lie, which changes on a virtual machine
        runtime_budget_seconds: 60
      pro:
        params: {queries: 2048}
        axes: {batch_size: [1, 8, 64], attention: [fused, plain], precision: [float32, bfloat16]}
        bounds: {logit_error: {at_most: 0.05}}  # bfloat16 keeps 8 bits
        repeat: 3
        runtime_budget_seconds: 120
    metrics:
      logit_error:
        scorer: relative_error
        file: logits.npy
        against: plain_logits.npy
        at_most: 0.0001
        better: lower
        tolerance: 0.0001
        description: Largest difference from a plain forward pass, as a share of the largest logit.
      tokens_per_second:
        scorer: offline_rate
        file: queries.npy
        kind: performance
        unit: tokens/s
        description: Prompt tokens read a second.
    series:
      completion: {title: When queries completed, kind: distribution, file: queries.npy, x: Time (ms), y: Queries}

  nanogpt-decode:
    title: Decoding with the trained GPT
    suite: language
    scenario: single_stream
    starter: true
    public:
      status: systems-only
      rationale: >-
        What does one user wait for? The first token costs a pass over the prompt, and each later one a
        pass over a single position, thanks to the key-value cache. In a model this small, about half of
        that pass is the framework's cost of calling operations, so it is no measure of the model.
        smollm2-decode is one.
    model: *gpt-model
    backend_policy: *gpt-inference-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/nanogpt_train, ../images/nanogpt_inference, ../images/nanogpt_decode]
    only_imported: true
    steps:
      - {name: decode, command: python -m nanogpt_decode.decode, reads: [heldout]}
      - &gpt-check-tokens
        {name: check, command: python -m nanogpt_inference.check_tokens, reads: [heldout], evaluation: true}
    datasets: [tinyshakespeare]
    shared_checkpoint: *gpt-checkpoint
    quality_dependency: nanogpt-train
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-text]
        data_mode: tiny
        params: {attention: fused, precision: float32, prompts: 64, prompt_tokens: 16, new_tokens: 8, queries: 64}
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {attention: fused, precision: float32, prompts: 128, prompt_tokens: 32, new_tokens: 32, queries: 256}
        runtime_budget_seconds: 40
      pro:
        axes: {attention: [fused, plain], precision: [float32, bfloat16], threads: [1, 2]}
        bounds: &gpt-bfloat16-bounds {token_agreement: {at_least: 0.95}}  # bfloat16 flips close choices
        repeat: 3
        runtime_budget_seconds: 60
    metrics:
      token_agreement: &gpt-token-agreement
        scorer: agreement
        file: tokens.npy
        against: uncached_tokens.npy
        at_least: 0.998
        tolerance: 0.002
        description: Share of the tokens that uncached greedy decoding also picks. Rounding may break a rare tie.
      latency_p90: &gpt-latency
        scorer: single_stream_latency
        file: queries.npy
        kind: performance
        unit: ms
        better: lower
        description: 90th percentile of the time to a whole answer.
      first_token_p90: &gpt-first-token
        scorer: single_stream_latency
        file: queries.npy
        key: first_token
        kind: performance
        unit: ms
        better: lower
        description: 90th percentile of the time to the first token.
      per_token_p90: &gpt-per-token
        scorer: single_stream_latency
        file: queries.npy
        key: per_token
        kind: performance
        unit: ms
        better: lower
        description: 90th percentile, over queries, of the mean time for each later token.
    series: &gpt-latency-plot
      latency: {title: Latency of a query, kind: distribution, file: queries.npy, x: Latency (ms), y: Queries}

  nanogpt-serve:
    title: Serving the trained GPT under load
    suite: language
    scenario: server
    public:
      status: systems-only
      rationale: >-
        How much traffic can a server take before its slowest answers are late? Random arrivals queue, the
        batch grows with the queue, and tail latency climbs steeply just below the server's capacity. The
        model is quick enough to draw that whole curve in seconds, but so small that the framework and the
        machine's stalls shape it. smollm2-serve measures a model.
    model: *gpt-model
    backend_policy: *gpt-inference-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/nanogpt_train, ../images/nanogpt_inference, ../images/nanogpt_serve]
    only_imported: true
    steps:
      - {name: serve, command: python -m nanogpt_serve.serve, reads: [heldout]}
      - *gpt-check-tokens
    env: *keep-heap
    datasets: [tinyshakespeare]
    shared_checkpoint: *gpt-checkpoint
    quality_dependency: nanogpt-train
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-text]
        data_mode: tiny
        params:
          {attention: fused, precision: float32, prompts: 128, prompt_tokens: 8, new_tokens: 4, batch_size: 64,
           bound_ms: &gpt-bound-ms 200, first_load: 0.25, lowest_rate: 1000, trials: 2, queries: 459, trial_seconds: 0}
        bounds: {highest_rate: {}}  # a busy machine is not a broken setup
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params:
          {attention: fused, precision: float32, prompts: 256, prompt_tokens: 32, new_tokens: 16, batch_size: 32,
           bound_ms: *gpt-bound-ms, first_load: 0.4, lowest_rate: 50, trials: 9, queries: 662, trial_seconds: 1}
        runtime_budget_seconds: 60
      pro:
        params: {trials: 12, queries: 838, trial_seconds: 4}
        axes: {batch_size: [1, 8, 32], threads: [1, 2]}
        repeat: 3
        runtime_budget_seconds: 240
    metrics:
      token_agreement: *gpt-token-agreement
      highest_rate: &highest-rate
        scorer: server_rate
        file: queries.npy
        key: completed
        options: {percentile: 99, bound_ms: *gpt-bound-ms}
        at_least: 1
        kind: performance
        unit: queries/s
        description: The most answers a second in a trial whose 99th percentile is within 200 ms; 0 if there is none.
    series:
      latency-throughput:
        {title: Latency against load, file: queries.npy, x: Queries a second, y: Latency (ms), y_scale: log}

  smollm2-decode:
    title: Decoding with SmolLM2-135M
    suite: language
    scenario: single_stream
    public:
      status: systems-only
      rationale: >-
        What limits a real chat model on a laptop? Each new token reads all 135 million weights, which no
        cache holds, so the time for a token follows memory bandwidth and the bytes in a weight. Its
        latencies have not been shown to be steady enough for a public result.
    model: &smollm2-model
      name: SmolLM2-135M-Instruct
      source: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct
    backend_policy: &smollm2-backend
      reference: Transformers on PyTorch, on the CPU in float32, with native numerics and SDPA attention
      alternates: Eager attention and bfloat16 are other recipes, held to the same quality bound.
    environment: ../images/environments/language.yml
    code: [../images/runtime, ../images/smollm2_decode]
    only_imported: true
    steps:
      - {name: decode, command: python -m smollm2_decode.decode, reads: [heldout]}
    env: *keep-heap
    datasets: [prompt-suite-local, smollm2-135m-instruct]
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-local]
        data_mode: random-weights
        params: {stand_in: true, attention: sdpa, precision: float32, new_tokens: 4, queries: 64}
        # Random weights know nothing: they do a little worse than a uniform guess among 259 tokens.
        bounds: {perplexity: {at_least: 200, at_most: 800}}
        runtime_budget_seconds: 40
      max:
        data_mode: real
        params: {attention: sdpa, precision: float32, new_tokens: 8, queries: 128}
        runtime_budget_seconds: 120
      pro:
        params: {new_tokens: 16, queries: 64}
        axes: {precision: [float32, bfloat16], attention: [sdpa, eager], threads: [1, 2]}
        bounds: {token_agreement: {at_least: 0.9}}  # bfloat16 flips close choices
        repeat: 3
        runtime_budget_seconds: 600
    metrics:
      perplexity: &smollm2-perplexity
        scorer: perplexity
        file: losses.npy
        at_most: 30
        better: lower
        tolerance: 0.1
        description: Of the timed model, on the suite's passages.
      token_agreement:
        scorer: agreement
        file: tokens.npy
        against: uncached_tokens.npy
        at_least: 0.98
        tolerance: 0.02
        description: Share of the tokens of the first 16 answers that uncached greedy decoding also picks.
      latency_p90: *gpt-latency
      first_token_p90: *gpt-first-token
      per_token_p90: *gpt-per-token
    series: *gpt-latency-plot

  smollm2-serve:
    title: Serving SmolLM2-135M under load
    suite: language
    scenario: server
    public:
      status: performance-bearing
      rationale: >-
        How many users can one machine give a real model's next words, with almost none waiting over two
        seconds? A pass reads all the weights however many requests share it, so a busy server batches
        them, and arithmetic takes the place of memory bandwidth as the limit.
    model: *smollm2-model
    backend_policy: *smollm2-backend
    environment: ../images/environments/language.yml
    code: [../images/runtime, ../images/smollm2_decode, ../images/smollm2_serve]
    only_imported: true
    steps:
      - {name: serve, command: python -m smollm2_serve.serve, reads: [heldout]}
    env: *keep-heap
    datasets: [prompt-suite-local, smollm2-135m-instruct]
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-local]
        data_mode: random-weights
        params:
          {stand_in: true, attention: sdpa, precision: float32, prompts: 64, prompt_tokens: 6, new_tokens: 3,
           batch_size: 64, bound_ms: &smollm2-bound-ms 2000, first_load: 1, lowest_rate: 1000, trials: 1,
           queries: 459, trial_seconds: 0}
        # Random weights know nothing, and a busy machine is not a broken setup.
        bounds: {perplexity: {at_least: 200, at_most: 800}, highest_rate: {}}
        runtime_budget_seconds: 40
      max:
        data_mode: real
        params:
          {attention: sdpa, precision: float32, prompts: 64, prompt_tokens: 6, new_tokens: 3, batch_size: 32,
           bound_ms: *smollm2-bound-ms, first_load: 1, lowest_rate: 3, trials: 3, queries: 459, trial_seconds: 0}
        runtime_budget_seconds: 150
      pro:
        params: {first_load: 0.7, trials: 5}
        axes: {batch_size: [8, 32], precision: [float32, bfloat16]}
        bounds: {token_agreement: {at_least: 0.9}}  # bfloat16 flips close choices
        repeat: 3
        runtime_budget_seconds: 600
    metrics:
      perplexity: *smollm2-perplexity
      token_agreement:
        scorer: agreement
        file: tokens.npy
        against: uncached_tokens.npy
        at_least: 0.98
        tolerance: 0.02
        description: Share of the tokens of each prompt's last answer that uncached greedy decoding also picks.
      highest_rate:
        <<: *highest-rate
        options: {percentile: 99, bound_ms: *smollm2-bound-ms}
        description: The most answers a second in a trial whose 99th percentile is within 2 s; 0 if there is none.
    series:
      latency: {title: Latency of a query, kind: distribution, file: queries.npy, x: Latency (ms), y: Queries}

  lora:
    title: Low-rank adaptation of the trained GPT
    suite: systems
    scenario: training
    public:
      status: systems-only
      rationale: >-
        What does training only small adapters save? They adapt the GPT to plays that it has not seen, in
        a file a fraction of its size. A step is hardly faster, as gradients still cross every frozen layer.
    model: {name: Character GPT with low-rank adapters, source: images/lora/adapters.py}
    backend_policy:
      reference: PyTorch on the CPU in float32, with portable numerics
      alternates: Native numerics and CUDA are other recipes, and are reported as such.
    environment: ../images/environments/torch.yml
    cuda_environment: ../images/environments/cuda.yml
    code: [../images/runtime, ../images/nanogpt_train, ../images/lora]
    only_imported: true
    steps:
      - {name: train, command: python -m lora.train, reads: [train]}
      - {name: evaluate, command: python -m lora.evaluate, reads: [heldout], evaluation: true}
    env: *keep-heap
    datasets: [tinyshakespeare]
    # Only the tenth that nanogpt-train held out: the end of Cymbeline, and the start of Hamlet.
    prepare_params: {last_characters: 100000, heldout_percent: 25}
    shared_checkpoint: *gpt-checkpoint
    quality_dependency: nanogpt-train
    profiles:
      min:
        datasets: [prompt-suite-json]
        data_mode: tiny
        params: {rank: 4, steps: 15, batch_size: 16, learning_rate: 0.004, keep_checkpoints: false}
        runtime_budget_seconds: 30
      max:
        data_mode: real
        params: {rank: 4, steps: 200, batch_size: 16, learning_rate: 0.004, keep_checkpoints: false}
        runtime_budget_seconds: 50
      pro:
        axes: {rank: [1, 4, 16]}
        repeat: 3
        runtime_budget_seconds: 60
    metrics:
      loss_drop:
        scorer: loss_drop
        file: losses.npy
        against: base_losses.npy
        labels: next.npy
        at_least: 0.05
        unit: nats/character
        tolerance: 0.02
        description: How much lower the held-out loss is with the adapters than without.
      loss: {<<: *gpt-loss, tolerance: 0.02}
      base_unchanged:
        scorer: agreement
        file: base_after_training.npy
        against: base_in_checkpoint.npy
        at_least: 1
        description: 1 if every base tensor has the same SHA-256 after training as in the checkpoint.
      adapter_bytes:
        scorer: file_bytes
        file: model.safetensors
        unit: bytes
        better: lower
        description: Size of the saved adapters.
      samples_per_second: *gpt-samples-per-second
      training_time: *training-time
    deterministic: [model.safetensors, losses.npy, base_losses.npy]
    series: *gpt-learning-curve

  speculative-decoding:
    title: Speculative decoding with a trained draft model
    suite: systems
    scenario: single_stream
    public:
      status: systems-only
      rationale: >-
        When does guessing ahead pay? A draft model proposes tokens and the GPT checks them in one pass,
        with the same answer as before. It pays only if the draft is cheap and often right. The greedy text
        of a small character model repeats itself, so guessing is easier here than with a large model.
    model: {name: Character GPT with a one-layer draft, source: images/speculative_decoding/decode.py}
    backend_policy: *gpt-inference-backend
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/nanogpt_train, ../images/nanogpt_inference, ../images/speculative_decoding]
    only_imported: true
    steps:
      - {name: train-draft, command: python -m nanogpt_train.train, reads: [train]}
      - {name: decode, command: python -m speculative_decoding.decode, reads: [heldout]}
      - *gpt-check-tokens
    env: *keep-heap
    datasets: [tinyshakespeare]
    shared_checkpoint: *gpt-checkpoint
    quality_dependency: nanogpt-train
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-text]
        data_mode: tiny
        params:
          {layers: 1, width: 32, context: 32, steps: 60, batch_size: 16, learning_rate: 0.01, attention: fused,
           precision: float32, prompts: 64, prompt_tokens: 16, new_tokens: 8, queries: 64, lookahead: 2,
           keep_checkpoints: false}
        runtime_budget_seconds: 40
      max:
        data_mode: real
        params:
          {layers: 1, width: 64, context: 64, steps: 600, batch_size: 16, learning_rate: 0.01, attention: fused,
           precision: float32, prompts: 128, prompt_tokens: 32, new_tokens: 32, queries: 128, lookahead: 2,
           keep_checkpoints: false}
        runtime_budget_seconds: 60
      pro:
        axes: {lookahead: [1, 2, 4, 8], width: [32, 64]}
        bounds: {acceptance_rate: {at_least: 0.05}}  # a long run of guesses is mostly thrown away
        repeat: 3
        runtime_budget_seconds: 90
    metrics:
      token_agreement: *gpt-token-agreement
      acceptance_rate:
        scorer: mean
        file: accepted.npy
        at_least: 0.25
        tolerance: 0.1
        description: Share of the draft's guesses that the GPT kept. Other kernels train a slightly different draft.
      speedup:
        scorer: time_ratio
        key: greedy
        options: {over: queries}
        kind: performance
        description: Time of plain greedy decoding over that of speculative decoding. Below 1, guessing costs time.
      latency_p90: *gpt-latency
      greedy_latency_p90:
        scorer: single_stream_latency
        file: greedy.npy
        kind: performance
        unit: ms
        better: lower
        description: 90th percentile of the time to a whole answer, without the draft.
    series:
      acceptance: {title: Guesses kept, x: Place of the guess in its round, y: Share kept}
      latency: {title: Latency of a query, kind: distribution, file: queries.npy, x: Latency (ms), y: Queries}
      learning-curve: {title: Learning curve of the draft, x: Step, y: Training loss}

  agent-orchestration:
    title: An agent that retrieves, generates and calls tools
    suite: systems
    scenario: inference
    public:
      status: systems-only
      rationale: >-
        Where does an agent's time go, and what does batching its tasks save? With local tools nearly all
        of it is the model. Writing a token reads every weight, so tasks that write together save the most.
        Reading a prompt already shares each weight among its tokens, and gains far less.
    model: *smollm2-model
    backend_policy: *smollm2-backend
    environment: ../images/environments/language.yml
    code: [../images/runtime, ../images/smollm2_decode, ../images/agent_orchestration]
    only_imported: true
    steps:
      - {name: solve, command: python -m agent_orchestration.agent, reads: [heldout]}
    env: *keep-heap
    datasets: [prompt-suite-local, smollm2-135m-instruct]
    numerics: native
    profiles:
      min:
        datasets: [prompt-suite-local]
        data_mode: random-weights
        params: {stand_in: true, attention: sdpa, precision: float32, batch_size: 12}
        bounds: {answer_accuracy: {}}  # random weights answer nothing
        runtime_budget_seconds: 40
      max:
        data_mode: real
        params: {attention: sdpa, precision: float32, batch_size: 12}
        runtime_budget_seconds: 120
      pro:
        axes: {batch_size: [4, 12, 36], threads: [1, 2]}
        repeat: 3
        runtime_budget_seconds: 240
    metrics:
      batched_agreement:
        scorer: agreement
        file: batched_tokens.npy
        against: serial_tokens.npy
        at_least: 0.97
        tolerance: 0.03
        description: Share of the tokens that batching leaves unchanged. Rounding may break a tie, and change one task.
      answer_accuracy:
        scorer: top1
        file: serial_answers.npy
        labels: answers.npy
        at_least: 0.85
        tolerance: 0.06
        description: Share of the 36 tasks with the right final answer. It means nothing with random weights.
      retrieval_accuracy:
        scorer: top1
        file: serial_notes.npy
        labels: notes.npy
        at_least: 1
        description: Share of the retrieved notes that are the ones a task needs.
      serial_rate: {scorer: rate, key: serial, kind: performance, unit: tasks/s, description: One task at a time.}
      batched_rate: {scorer: rate, key: batched, kind: performance, unit: tasks/s, description: Tasks in batches.}
      batching_speedup:
        {scorer: time_ratio, key: serial, options: {over: batched}, kind: performance, description: Serial over batched time.}
      read_speedup:
        {scorer: time_ratio, key: serial-read, options: {over: batched-read}, kind: performance,
         description: "Serial over batched time, for reading notes, questions and results."}
      write_speedup:
        {scorer: time_ratio, key: serial-write, options: {over: batched-write}, kind: performance,
         description: "Serial over batched time, for writing calls and answers."}
      retrieve_time:
        {scorer: seconds, key: serial-retrieve, kind: performance, unit: s, better: lower, description: In the serial run.}
      read_time:
        {scorer: seconds, key: serial-read, kind: performance, unit: s, better: lower, description: In the serial run.}
      write_time:
        {scorer: seconds, key: serial-write, kind: performance, unit: s, better: lower, description: In the serial run.}
      tools_time:
        {scorer: seconds, key: serial-tools, kind: performance, unit: s, better: lower, description: In the serial run.}
    series:
      tasks-done: {title: Tasks done over time, x: Seconds, y: Tasks}

  storage-io:
    title: Feeding emulated accelerators from disk
    suite: systems
    scenario: training
    public:
      status: systems-only
      rationale: >-
        Can storage deliver samples as fast as accelerators use them, once the data no longer fits in
        memory? It measures a disk and not a model. The files are random bytes and the compute is a
        fixed wait, so there is no quality to score, and its figures are no MLPerf Storage result.
    backend_policy:
      reference: Python threads on Linux, reading through the page cache under an enforced memory limit
      alternates: Direct reads where no limit can be enforced; page_cache_bypassed then reports 1.
    environment: ../images/environments/torch.yml
    code: [../images/runtime, ../images/storage_io]
    only_imported: true
    numerics: native
    outgrow_memory: true
    steps:
      - {name: train, command: python -m storage_io.train}
    profiles:
      min:
        data_mode: synthetic
        runtime_budget_seconds: 10
        limits: {memory: 32MiB, disk: 200MiB}
        params: {record_bytes: 163840, batch_size: 1, accelerators: 2, read_threads: 2, compute_seconds: 0.002, epochs: 1}
      max:
        data_mode: synthetic
        runtime_budget_seconds: 30
        limits: {memory: 256MiB, disk: 1400MiB}
        params: {record_bytes: 262144, batch_size: 2, accelerators: 4, read_threads: 2, compute_seconds: 0.006, epochs: 2}
      pro:
        runtime_budget_seconds: 60
        limits: {memory: 256MiB, disk: 4200MiB}  # 16 accelerators need 16,000 files for their 500 steps
        params: {epochs: 1}
        repeat: 3
        axes:
          accelerators: [2, 4, 8, 16]
          read_threads: [1, 4]
    metrics:
      files_wrong:
        {scorer: json, file: storage.json, key: files_wrong, at_most: 0, better: lower,
         description: Reads whose checksum differs from that of the bytes written.}
      files_read:
        {scorer: json, file: storage.json, key: files_read, at_least: 500}
      dataset_size:
        {scorer: json, file: storage.json, key: dataset_mib, unit: MiB}
      throughput:
        {scorer: rate, key: epoch, kind: performance, unit: MiB/s}
      accelerator_utilisation:
        {scorer: json, file: storage.json, key: utilisation_percent, kind: performance, unit: "%",
         description: "Compute time over elapsed time, without each epoch's first step."}
      from_disk:
        {scorer: json, file: storage.json, key: from_disk_percent, kind: performance, unit: "%",
         description: "What the kernel fetched from a block device, over what was read. 0 on a network file system."}
      page_cache_bypassed:
        {scorer: json, file: storage.json, key: page_cache_bypassed, kind: performance,
         description: "1 if no memory limit was enforced, so that reads used O_DIRECT."}
    quality_target: {metric: files_wrong, value: 0, target_basis: functional}
    series:
      utilisation: {title: Accelerator utilisation, x: step, y: utilisation (%)}
