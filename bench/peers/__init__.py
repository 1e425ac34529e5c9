"""The benchmarks' work as experts in NumPy, PyTorch and JAX would write it.

Each formula is written once, over a backend's namespace `xp`.
"""
