test('policy', executable('policy_test', 'config_test.cpp', 'list_reader_test.cpp', 'service_map_test.cpp',
  'rule_book_test.cpp',
  cpp_args: '-DSEAWALL_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  dependencies: [policy, test_support], override_options: test_options), protocol: 'gtest')
