filters_dependencies = [config, net, dependency('libpcap')]
filters_lib = static_library('filters',
  'byte_pattern.cpp', 'bytecode.cpp', 'filter_set.cpp', 'jit.cpp', 'names.cpp', 'paths.cpp', 'preselector.cpp',
  'program.cpp',
  dependencies: [filters_dependencies, dpdk])
filters = declare_dependency(link_with: filters_lib, dependencies: [config, net])
