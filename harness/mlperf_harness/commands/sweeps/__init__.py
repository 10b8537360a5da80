"""Many runs of a workload over a grid of settings, and what their repetitions allow one to say."""
