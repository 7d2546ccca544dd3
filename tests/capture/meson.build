test('capture', executable('capture_test', 'capture_test.cpp',
  dependencies: [capture, wire, test_support], override_options: test_options), protocol: 'gtest')
