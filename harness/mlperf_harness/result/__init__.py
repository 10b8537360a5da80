"""Results on disk: writing a run folder, and opening results that someone else wrote."""
