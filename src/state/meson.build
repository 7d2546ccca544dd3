state_lib = static_library('state',
  'boot.cpp', 'challenges.cpp', 'compaction.cpp', 'counts_file.cpp', 'event_log.cpp', 'filters.cpp', 'journal.cpp',
  'record_journal.cpp', 'reloader.cpp', 'service_tokens.cpp', 'state.cpp', 'store.cpp', 'tls_coverage.cpp', 'tokens.cpp',
  dependencies: [api, config_reader, dependency('zlib')],
  override_options: light)
state = declare_dependency(link_with: state_lib, dependencies: [api, config_reader])
