test('routing', executable('routing_test', 'config_test.cpp', 'engine_and_inspector_test.cpp', 'router_test.cpp',
  dependencies: [inspector, routing, scene], override_options: test_options), protocol: 'gtest')
