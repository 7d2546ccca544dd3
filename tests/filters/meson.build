test('filters', executable('filters_test', 'config_test.cpp', 'engine_test.cpp', 'program_test.cpp',
  dependencies: [scene, dependency('libpcap')], override_options: test_options), protocol: 'gtest')
