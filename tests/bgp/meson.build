test('bgp', executable('bgp_test', 'diversions_test.cpp', 'filter_routes_test.cpp', 'flow_match_test.cpp',
  'route_leases_test.cpp', 'route_test.cpp',
  dependencies: [bgp, scene], override_options: test_options), protocol: 'gtest')
