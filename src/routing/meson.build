routing_lib = static_library('routing',
  'gateways.cpp', 'icmp.cpp', 'inspector_ports.cpp', 'ip.cpp', 'layout.cpp', 'loops.cpp', 'neighbours.cpp',
  'path.cpp', 'receive.cpp', 'router.cpp',
  dependencies: [rules, net, dpdk.partial_dependency(compile_args: true, includes: true)])
routing = declare_dependency(link_with: routing_lib, dependencies: [rules, net])
