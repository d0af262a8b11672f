"""What `scipy.interpolate` has in native code. Its classes are compiled from their source, and come down to these."""
