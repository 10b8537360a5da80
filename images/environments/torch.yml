# The suite's shared environment. Its workloads start Python directly, so it needs no shell.
shell: false
dependencies:
  - python=3.12
platforms:
  linux-64:
    - pytorch=*=cpu_generic*  # the OpenBLAS build, whose kernels can be pinned for portable numerics
    - numpy
    - safetensors
  linux-aarch64:
    - pip: [torch==2.9.1, numpy, safetensors]  # the last release whose Arm wheel needs no CUDA
