# torch.yml for `--device cuda`. PyPI's x86-64 wheel of torch brings the CUDA libraries; the driver is the host's.
shell: false
dependencies:
  - python=3.12
platforms:
  linux-64:
    - pip: [torch==2.9.1, numpy, safetensors]  # built for CUDA 12.8, which more drivers run than CUDA 13
