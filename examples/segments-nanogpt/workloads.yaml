lockfiles: ../../lockfiles

workloads:
  nanogpt-segments:
    title: The suite's nanogpt-train, in three segments
    environment: ../../images/environments/torch.yml
    code: [../../images/runtime, ../../images/prepare, ../../images/nanogpt_train]
    only_imported: true
    datasets: [tinyshakespeare]
    stages:
      split:
        command: python -m prepare.characters
        outputs: [train, heldout]
      train:
        needs: [split]
        command: python -m nanogpt_train.segment {segment} --of 3 --state state.pt
        segments: 3
        state: state.pt
        outputs: [model.safetensors]
        metrics:
          loss: {scorer: mean_loss, file: losses.npy, better: lower, unit: nats/character, tolerance: 0.072}
    profiles:
      min:
        datasets: [prompt-suite-text]
        data_mode: tiny
        params:
          {layers: 2, width: 64, context: 32, attention: fused, steps: 60, batch_size: 16, learning_rate: 0.006,
           keep_checkpoints: false}
      max:
        data_mode: real
        params:
          {layers: 3, width: 96, context: 64, attention: fused, steps: 1100, batch_size: 16, learning_rate: 0.004,
           keep_checkpoints: false}
