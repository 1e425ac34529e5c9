"""The Cython interface, declared in api.pxd. It has nothing to call from Python."""
