project(
  'alsrec',
  'c', 'cython',
  meson_version: '>=1.5',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
libm = cc.find_library('m', required: false)

cython = [
  meson.get_compiler('cython').cmd_array(), '--depfile', '--fast-fail',
  '-X', 'language_level=3,wraparound=False,initializedcheck=False,cdivision=True',
  '-X', 'boundscheck=' + (get_option('boundscheck') ? 'True' : 'False'),
]

# These let sums vectorise. Unlike -ffast-math, they keep NaN, infinity and subnormal numbers.
add_project_arguments(
  cc.get_supported_arguments(
    '-fno-math-errno', '-fassociative-math', '-fno-signed-zeros', '-fno-trapping-math',
    '-ffp-contract=fast',
    # GCC would otherwise unroll a loop over 16 floats before it could vectorise it.
    '--param=max-completely-peel-times=15',
    # And it would merge the turns of an outer loop into an inner one that it cannot vectorise.
    '-fno-loop-unroll-and-jam',
  ),
  language: 'c',
)

# A module's suffix and flags for each CPU level. alsrec/_kernels/_levels.py picks one on import.
levels = {'_baseline': []}
foreach level, tuning : {'x86-64-v3': [], 'x86-64-v4': ['-mprefer-vector-width=512']}
  if level in get_option('cpu_levels') and cc.has_argument('-march=' + level)
    levels += {'_' + level.underscorify(): ['-march=' + level] + tuning}
  endif
endforeach
once = {'': []}

# Kernels whose speed depends on the vector width are compiled for every level.
kernels = {
  '_bpr': levels,
  '_cpu': once,
  '_dense': levels,
  '_guards': once,
  '_inverse': once,
  '_neighbours': levels,
  '_rows': levels,
  '_sparse': once,
  '_time': levels,
  '_top': levels,
  '_windows': levels,
}

foreach kernel, builds : kernels
  source = custom_target(
    input: 'alsrec/_kernels' / kernel + '.pyx',
    output: kernel + '.c',
    depfile: kernel + '.c.dep',
    command: [cython, '@INPUT@', '-o', '@OUTPUT@'],
  )
  foreach suffix, flags : builds
    py.extension_module(
      kernel + suffix,
      source,
      # All levels share one C file, and Python finds a module's entry point by the module's name.
      c_args: [flags, '-DPyInit_@0@=PyInit_@0@@1@'.format(kernel, suffix)],
      dependencies: [openmp, libm],
      subdir: 'alsrec/_kernels',
      install: true,
    )
  endforeach
endforeach

# Meson has no wildcards of its own.
glob = [
  py, '-c',
  'import glob, sys; print(*glob.glob(sys.argv[2], root_dir=sys.argv[1], recursive=True))',
  meson.project_source_root() / 'alsrec',
]
install_subdir(
  'alsrec',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: run_command(glob, '**/*.p[xy][dx]', check: true).stdout().split(),
  exclude_directories: run_command(glob, '**/__pycache__', check: true).stdout().split(),
)
