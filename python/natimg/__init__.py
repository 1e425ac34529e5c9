"""Hierarchical models of natural images."""

import lazy_loader

# Names load on first use, which keeps `import natimg` and the command line's help quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
