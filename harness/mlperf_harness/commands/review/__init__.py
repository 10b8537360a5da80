"""What a reviewer does with a package besides rerunning it: fetch it, enter it, and take it apart."""
