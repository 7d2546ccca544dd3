config_reader_lib = static_library('config_reader',
  'definitions.cpp', 'include_patterns.cpp', 'last_good.cpp', 'load.cpp', 'rule_checks.cpp', 'section.cpp',
  'service_claims.cpp', 'toml_text.cpp', 'value.cpp',
  'sections/admin.cpp', 'sections/bgp_and_fleet.cpp', 'sections/challenge.cpp', 'sections/escalation.cpp',
  'sections/filter.cpp', 'sections/geoip.cpp',
  'sections/inspector.cpp', 'sections/limits.cpp', 'sections/lists.cpp', 'sections/ports.cpp',
  'sections/quota.cpp', 'sections/rule.cpp', 'sections/service_lists.cpp', 'sections/service_ports.cpp',
  'sections/routing.cpp',
  'sections/service.cpp', 'sections/slow_attacks.cpp', 'sections/tables.cpp', 'sections/top_level.cpp',
  dependencies: [lists, rules, hyperscan, dependency('tomlplusplus', include_type: 'system')],
  override_options: light)
config_reader = declare_dependency(link_with: config_reader_lib, dependencies: [lists, rules])
