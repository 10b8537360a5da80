"""Execute recipes on the workers of a Dask scheduler. Scoring and signing stay with the submitter."""
