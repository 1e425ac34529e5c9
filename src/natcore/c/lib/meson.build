cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('natcore needs the vector extensions of GCC or Clang')
endif

if cc.get_id() == 'gcc' and cc.version().version_compare('<9')
  error('natcore needs GCC 9 or later')
endif

# On macOS, a second OpenMP runtime in a process can abort it, and PyTorch brings its own.
openmp = get_option('openmp').disable_auto_if(host_machine.system() == 'darwin')

natcore_include = include_directories('../include')
natcore_needs = [
  dependency('openmp', language: 'c', required: openmp),
  dependency('threads'),
  cc.find_library('m', required: false),
]

isa_flags = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  isa_flags += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma'],
  }
  int8_flags = isa_flags + {'vnni': isa_flags['avx512'] + ['-mavx512vnni']}
elif host_machine.cpu_family() == 'aarch64'
  isa_flags += {'neon': ['-DUSE_NEON']}
  int8_flags = isa_flags + {'neon': ['-DUSE_NEON', '-march=armv8.2-a+dotprod']}
else
  int8_flags = isa_flags
endif

# On Windows, GCC spills wide vectors to a stack that it has aligned to only 16 bytes.
if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
  add_project_arguments('-Wa,-muse-unaligned-vector-move', language: 'c')
endif

variants = []
foreach isa, flags : isa_flags
  foreach bits : ['32', '64']
    name = f'natcore_@isa@_@bits@'
    variants += static_library(name, 'kernels.c',
      c_args: flags + [f'-DKERNELS=@name@', f'-DREAL_BITS=@bits@', '-ffp-contract=fast', '-fno-math-errno'],
      include_directories: natcore_include,
      override_options: ['optimization=3'],
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endforeach
endforeach

# Without contraction, every form rounds its last steps alike.
foreach isa, flags : int8_flags
  name = f'natcore_int8_@isa@'
  variants += static_library(name, 'int8_product.c',
    c_args: flags + [f'-DINT8_KERNEL=@name@', '-ffp-contract=off'],
    override_options: ['optimization=3'],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach

natcore_dep = declare_dependency(
  link_with: static_library('natcore',
    'dispatch.c', 'exported.c', 'parallel.c', 'processors.c', 'thread_pool.c',
    objects: variants,
    include_directories: natcore_include,
    dependencies: natcore_needs,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: natcore_include,
  dependencies: natcore_needs,
)
