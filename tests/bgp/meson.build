test('bgp', executable('bgp_test', 'diversions_test.cpp', 'route_leases_test.cpp', 'route_test.cpp',
  dependencies: [bgp, test_support], override_options: test_options), protocol: 'gtest')
