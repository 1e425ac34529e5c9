subdir('c/lib')

# The C library is linked into `api` alone; `_kernels` reaches it as any Cython user would.
py.extension_module('api', 'api.pyx', dependencies: natcore_dep, install: true, subdir: 'natcore')
py.extension_module('_kernels', '_kernels.pyx', include_directories: natcore_include,
  install: true, subdir: 'natcore')
py.install_sources('__init__.py', '_affinity.py', '_arrays.py', '_int8.py', '_kernels.pyi',
  '_stack.py', '_structures.py', '_threads.py', 'api.pxd', 'api.pyi', 'py.typed', subdir: 'natcore')
install_subdir('c', install_dir: py.get_install_dir() / 'natcore')
