test('learning', executable('learning_test', 'auto_budget_test.cpp', 'learner_test.cpp', 'sampling_test.cpp',
  'signature_search_test.cpp', dependencies: scene, override_options: test_options), protocol: 'gtest')
