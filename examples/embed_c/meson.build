# Put the folder that natcore.get_subproject() names at subprojects/natcore, by a copy or a link.
project('respond', 'c', default_options: ['buildtype=release'])
executable('respond', 'respond.c', dependencies: dependency('natcore', fallback: 'natcore'))
