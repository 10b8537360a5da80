"""OCI images as a pure function of a lock and some code."""
