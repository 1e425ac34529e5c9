project('natimg', 'c', 'cython', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=1.3',
  default_options: ['c_std=gnu11'])

py = import('python').find_installation(pure: false)
subdir('src/natcore')

caches = []
foreach package : ['', '_base', '_cli', '_data', '_data/filetypes', '_export', '_formats',
    '_layers', '_models', '_recipes', '_report', '_restoration', '_sampling', '_training',
    'analysis', 'analysis/_cortex', 'plot']
  caches += package / '__pycache__'
endforeach
install_subdir('python/natimg', install_dir: py.get_install_dir(), exclude_directories: caches)
