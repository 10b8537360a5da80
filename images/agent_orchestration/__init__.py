"""Where the time of an agent goes: retrieval, the model or its tools."""
