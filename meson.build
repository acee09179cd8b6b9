project(
  'alsrec',
  'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))

add_project_arguments(
  '-X', 'language_level=3,wraparound=False,initializedcheck=False,cdivision=True',
  '-X', 'boundscheck=' + (get_option('boundscheck') ? 'True' : 'False'),
  language: 'cython',
)

# These let sums vectorise. Unlike -ffast-math, they keep NaN, infinity and subnormal numbers.
add_project_arguments(
  cc.get_supported_arguments(
    '-fno-math-errno', '-fassociative-math', '-fno-signed-zeros', '-fno-trapping-math',
    '-ffp-contract=fast',
    # GCC would otherwise unroll a loop over 16 floats before it could vectorise it.
    '--param=max-completely-peel-times=15',
  ),
  language: 'c',
)

# The flags of each CPU level. alsrec/_kernels/_levels.py picks one on import.
levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.has_argument('-march=x86-64-v4')
  levels += {
    'x86_64_v3': ['-march=x86-64-v3'],
    'x86_64_v4': ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif

# Kernels whose speed depends on the vector width are built once per level.
vector_kernels = [
  '_bpr',
  '_rows',
  '_top',
]
plain_kernels = ['_cpu', '_dense', '_sparse']

modules = {}
foreach kernel : plain_kernels
  modules += {kernel: [kernel, []]}
endforeach
foreach kernel : vector_kernels
  foreach level, flags : levels
    modules += {kernel + '_' + level: [kernel, flags]}
  endforeach
endforeach

foreach name, recipe : modules
  py.extension_module(
    name,
    'alsrec/_kernels' / recipe[0] + '.pyx',
    c_args: recipe[1],
    cython_args: ['--module-name', 'alsrec._kernels.' + name],
    dependencies: [openmp, cc.find_library('m', required: false)],
    subdir: 'alsrec/_kernels',
    install: true,
  )
endforeach

install_subdir(
  'alsrec',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
)
