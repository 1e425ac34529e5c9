project('natimg', 'c', 'cython', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=1.3',
  default_options: ['c_std=gnu11'])

py = import('python').find_installation(pure: false)
subdir('src/natcore')
install_subdir('python/natimg', install_dir: py.get_install_dir(), exclude_directories: [
  '__pycache__', '_cli/__pycache__', '_data/__pycache__', '_models/__pycache__',
  '_prior/__pycache__', '_report/__pycache__', '_training/__pycache__', 'analysis/__pycache__',
  'plot/__pycache__',
])
