# Only so that `mlperf lock --registry tests/environment-with-numpy` can refresh this environment.
workloads:
  probe: {environment: environment.yml, command: python -V}
