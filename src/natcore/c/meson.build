# The C library alone, for use as a subproject: dependency('natcore').
project('natcore', 'c', license: 'BSD-3-Clause', meson_version: '>=1.1',
  default_options: ['c_std=gnu11'])
subdir('lib')
meson.override_dependency('natcore', natcore_dep)
