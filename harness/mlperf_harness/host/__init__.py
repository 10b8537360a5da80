"""This machine: its cache, files, downloads, keys and fingerprint, and the progress that it shows."""
