"""What `scipy.ndimage` has in C. Its functions are compiled from their source, and come down to these."""
