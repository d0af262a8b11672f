"""SciPy. A file or a folder that has the name of one of its modules is loaded once the program has imported that."""
