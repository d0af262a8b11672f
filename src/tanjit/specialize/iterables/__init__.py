"""What loops run over."""
