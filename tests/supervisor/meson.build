test('supervisor', executable('supervisor_test', 'rules_test.cpp',
  dependencies: [supervisor, test_support], override_options: test_options), protocol: 'gtest')
