test('inspector', executable('inspector_test',
  'control_socket_test.cpp', 'sandbox_test.cpp', 'service_certificates_test.cpp', 'fairness_test.cpp',
  'http1_relay_test.cpp', 'http2_limits_test.cpp', 'http2_peer.cpp', 'http2_relay_test.cpp', 'page_test.cpp',
  'http2_framing_test.cpp', 'relay_properties_test.cpp', 'slow_clients_test.cpp',
  'connection_test.cpp', 'origin_tally_test.cpp', 'hpack_test.cpp', 'key_schedule_test.cpp', 'key_share_test.cpp',
  dependencies: [inspector, test_support], override_options: test_options), protocol: 'gtest')
