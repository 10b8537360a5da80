# Only so that `mlperf lock --registry tests/environment-with-make` can refresh this environment.
workloads:
  probe: {environment: environment.yml, command: make --version}
