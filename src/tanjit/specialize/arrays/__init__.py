"""Arrays that Core has no type for, and what changes an array object itself."""
