project('strongest', 'c', 'cython', default_options: ['buildtype=release'])

py = import('python').find_installation(pure: false)
natcore_include = run_command(py, '-c', 'import natcore; print(natcore.get_include())',
  check: true).stdout().strip()

# Cython finds natcore/api.pxd by itself in an installed package, but not in an editable one.
py.extension_module('strongest', 'strongest.pyx',
  include_directories: include_directories(natcore_include),
  cython_args: ['-I', natcore_include / '../../..'],
  dependencies: dependency('openmp', language: 'c', required: false),
)
