project('natimg', 'c', 'cython', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=1.3',
  default_options: ['c_std=gnu11'])

py = import('python').find_installation(pure: false)
subdir('src/natcore')

caches = []
foreach package : ['', '_cli', '_data', '_export', '_io', '_models', '_models/recipes',
    '_models/sampling', '_report', '_report/neurons', '_serialization', '_train', '_utils',
    'analysis', 'analysis/_cortex', 'analysis/_statistics',
    'inverse', 'layers', 'neural', 'plot']
  caches += package / '__pycache__'
endforeach
install_subdir('python/natimg', install_dir: py.get_install_dir(), exclude_directories: caches)
