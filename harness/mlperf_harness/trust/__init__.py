"""All that decides a yes. Nothing here reads or writes a file."""
