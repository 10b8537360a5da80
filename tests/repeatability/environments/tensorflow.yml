# PyPI's TensorFlow, which fails to import numpy 2.6.
platforms:
  linux-64: [python=3.12, {pip: [tensorflow-cpu, numpy<2.6]}]
