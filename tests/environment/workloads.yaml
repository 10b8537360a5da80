# Only so that `mlperf lock --registry tests/environment` can refresh the tests' small environment.
workloads:
  probe: {environment: environment.yml, command: python -V}
