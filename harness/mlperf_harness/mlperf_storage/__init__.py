"""MLPerf Storage training results: a checker, and the dataset sizing rule behind it."""
