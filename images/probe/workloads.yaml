# Builds the programs with the locked compilers: mlperf run --registry images/probe
workloads:
  probe:
    environment: environment.yml
    command: bash build.sh .
    deterministic: [probe.linux-64, probe.linux-aarch64, enter.linux-64, enter.linux-aarch64]
