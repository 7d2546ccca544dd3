test('quota', executable('quota_test', 'local_test.cpp', 'shared_counts_test.cpp', 'fleet_counts_test.cpp',
  dependencies: [fleet_counts, hiredis, test_support], override_options: test_options),
  protocol: 'gtest', timeout: 120)
