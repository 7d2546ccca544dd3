test('routing', executable('routing_test', 'config_test.cpp', 'router_test.cpp',
  dependencies: [routing, scene], override_options: test_options), protocol: 'gtest')
