"""An abstract interpreter that runs untyped IR on constants and proxies, and emits Core."""
