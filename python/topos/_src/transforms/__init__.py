"""Functions of functions, and the modules that they take apart."""
