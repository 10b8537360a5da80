"""Images as a pure function of a lock and some code, and the engines that run them."""
