test('base', executable('base_test', 'base_test.cpp',
  dependencies: [base, openssl, test_support], override_options: test_options), protocol: 'gtest')
