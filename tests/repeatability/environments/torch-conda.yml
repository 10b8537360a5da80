# conda-forge's torch, with OpenBLAS.
platforms:
  linux-64: [python=3.12, pytorch=*=cpu_generic*, numpy]
