from mlperf_harness.cli.main import main

main()
