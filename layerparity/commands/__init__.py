"""One file for each command of the command line. Each returns its exit status."""
