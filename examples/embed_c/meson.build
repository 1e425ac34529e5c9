# Put the folder that natcore.get_subproject() names at subprojects/natcore, by a copy or a link.
project('respond', 'c', default_options: ['buildtype=release'])
natcore = dependency('natcore', fallback: 'natcore')
executable('respond', 'respond.c', dependencies: natcore)
executable('map', 'map.c', dependencies: natcore)
