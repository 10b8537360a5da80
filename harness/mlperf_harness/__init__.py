"""The host side of the MLPerf EDU harness."""

__version__ = "0.1.0"
