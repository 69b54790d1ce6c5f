"""What there is to run and how to build it, with one package for each build system."""
