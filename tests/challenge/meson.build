test('challenge', executable('challenge_test',
  'challenge_test.cpp', 'config_test.cpp', 'door.cpp', 'rules_test.cpp', 'tls_test.cpp',
  dependencies: scene, override_options: test_options), protocol: 'gtest')
