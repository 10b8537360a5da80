# PyPI's JAX.
platforms:
  linux-64: [python=3.12, {pip: [jax]}]
