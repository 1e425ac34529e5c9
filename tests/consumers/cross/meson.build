project('run_kernel', 'c', default_options: ['buildtype=release'])
executable('run_kernel', 'run_kernel.c', dependencies: dependency('natcore', fallback: 'natcore'))
