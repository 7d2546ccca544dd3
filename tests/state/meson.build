test('state', executable('state_test', 'challenges_test.cpp', 'counts_file_test.cpp', 'filters_test.cpp',
  'journal_test.cpp', 'reloader_test.cpp',
  'service_bans_test.cpp', 'service_tokens_test.cpp', 'store_faults_test.cpp', 'store_test.cpp', 'tls_coverage_test.cpp',
  dependencies: [state, test_support], override_options: test_options), protocol: 'gtest')
