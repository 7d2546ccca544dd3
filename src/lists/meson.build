lists_lib = static_library('lists',
  'entry.cpp', 'geoip.cpp', 'keywords.cpp', 'list_builder.cpp', 'list_reader.cpp', 'record_reader.cpp', 'row.cpp',
  'formats/firewall_rules.cpp', 'formats/json.cpp', 'formats/rir_statistics.cpp', 'formats/text.cpp',
  dependencies: [base_io, dependency('boost'), dependency('libmaxminddb', include_type: 'system'),
    dependency('RapidJSON', include_type: 'system')])
lists = declare_dependency(link_with: lists_lib, dependencies: [base_io])
