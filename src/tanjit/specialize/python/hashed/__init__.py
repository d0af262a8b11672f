"""What the hash tables of `lib/python/hashed` ask of the compiler, and the sets that need no table."""
