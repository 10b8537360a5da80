# PyPI's torch, with MKL.
platforms:
  linux-64: [python=3.12, {pip: [torch, numpy]}]
