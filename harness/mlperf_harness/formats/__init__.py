"""All that is signed or stored, with its versions. Nothing here reads or writes a file."""
