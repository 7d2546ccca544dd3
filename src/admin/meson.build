attacks = declare_dependency(dependencies: [api, config],
  link_with: static_library('attacks',
  'attacks/attack_page.cpp', 'attacks/attack_store.cpp', 'attacks/notification.cpp', 'attacks/open_attack.cpp',
  'attacks/packet_reservoir.cpp', 'attacks/packet_vector.cpp', 'traffic.cpp',
    dependencies: [api, base_io, config], override_options: light))

subdir('console')

admin_dependencies = [attacks, bgp, fleet, learning_messages, supervisor, fleet_counts, quota_stubs, dependency('prometheus-cpp-core'),
  dependency('libcurl')]
admin_calls = declare_dependency(dependencies: admin_dependencies,
  link_with: static_library('admin_calls',
  'calls/block_and_allow.cpp', 'calls/challenges.cpp', 'calls/events_and_capture.cpp', 'calls/explain.cpp',
  'calls/divert_and_drain.cpp', 'routed_node.cpp',
  'calls/fields.cpp', 'calls/filters.cpp', 'calls/list_entries.cpp', 'calls/mode_bypass_reload.cpp',
  'calls/null_routes_and_fleet.cpp', 'calls/rate_and_box.cpp', 'calls/selection.cpp', 'calls/stats_and_report.cpp',
  'calls/signatures.cpp', 'learning/descriptions.cpp', 'learning/learning_records.cpp', 'learning/node_learning.cpp',
  'calls/status.cpp', 'calls/tokens.cpp', 'calls/totals.cpp',
  'caller.cpp', 'defence_events.cpp', 'history.cpp', 'inspector_status.cpp', 'metrics.cpp', 'monitor.cpp', 'node.cpp',
  'flowspec.cpp', 'percentiles.cpp', 'quota/edge_check.cpp', 'quota/wire_boxes.cpp', 'request_ranking.cpp',
  'attacks/attack_recorder.cpp', 'calls/attacks.cpp', 'calls/timeline.cpp',
    dependencies: admin_dependencies, override_options: light))

# Asio 1.74 does not detect that clang has standard coroutines, which clang-tidy needs.
asio_coroutines = ['-DBOOST_ASIO_HAS_CO_AWAIT', '-DBOOST_ASIO_HAS_STD_COROUTINE']
plain_request = declare_dependency(link_with: static_library('plain_request', 'server/plain_request.cpp',
  dependencies: config, override_options: ['optimization=3']), dependencies: config)
server_dependencies = [admin_calls, plain_request, console, stubs, dependency('boost'), cpp.find_library('grpc++_reflection')]
admin = declare_dependency(dependencies: server_dependencies,
  link_with: static_library('admin_server',
  'server/connection_limit.cpp', 'server/grpc_port.cpp', 'server/grpc_server.cpp',
  'server/http_routes.cpp', 'server/http_server.cpp', 'server/tcp_listener.cpp',
    cpp_args: asio_coroutines + '-DBOOST_BEAST_USE_STD_STRING_VIEW',
    dependencies: server_dependencies, override_options: light))
