"""Turn a DVC pipeline into stages. DVC itself is neither needed nor run."""
