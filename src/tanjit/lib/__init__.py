"""The library functions that compile, filed by what the user imports. The files here are what they share."""
