# torch.yml with transformers, for the workloads that run a pretrained language model.
shell: false
dependencies:
  - python=3.12
platforms:
  linux-64:
    - pytorch=*=cpu_generic*
    - numpy
    - safetensors
    - transformers=5
  linux-aarch64:
    - pip: [torch==2.9.1, numpy, safetensors, transformers==5.*]
