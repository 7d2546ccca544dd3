base_lib = static_library('base', 'address.cpp', 'hash.cpp', 'huge_array.cpp', 'prefix_set.cpp', 'time.cpp',
  include_directories: headers, dependencies: fmt)
base = declare_dependency(link_with: base_lib, include_directories: headers, dependencies: fmt)
