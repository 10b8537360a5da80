"""The bandwidth and latency of one core, as its data outgrows each cache."""
