# conda-forge's R.
platforms:
  linux-64: [python=3.12, r-base, r-nnet]
