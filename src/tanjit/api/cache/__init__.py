"""The disk cache of versions. `docs/cache.md` says why what it gives is never stale."""
