"""Read each kind of dependency file into a spec. Nothing here uses the network or runs an author's code."""
