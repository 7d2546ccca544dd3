test('responder', executable('responder_test', 'pages_test.cpp', 'tcp_test.cpp',
  dependencies: scene, override_options: test_options), protocol: 'gtest')
