inspector_dependencies = [slowpath, inspector_messages, openssl, threads, dependency('libnghttp2'),
  dependency('libmnl'), dependency('libseccomp'), dependency('libsodium')]
inspector_lib = static_library('inspector',
  'admission.cpp', 'connection.cpp', 'control_socket.cpp', 'http1_relay.cpp', 'http2_guard.cpp', 'http2_relay.cpp',
  'field_block.cpp', 'hpack_decoder.cpp', 'http2_leg.cpp', 'http2_relay_data.cpp', 'http2_stream.cpp',
  'http2_writer.cpp', 'huffman.cpp',
  'key_pair.cpp', 'key_schedule.cpp', 'key_share.cpp', 'keyring.cpp', 'network_namespace.cpp', 'origin_leg.cpp',
  'page.cpp', 'program.cpp', 'provider.cpp',
  'sandbox.cpp', 'server.cpp', 'service_certificates.cpp', 'slow_clients.cpp', 'sockets.cpp',
  'tls_contexts.cpp', 'tls_socket.cpp', 'tun_device.cpp', 'worker_links.cpp',
  dependencies: inspector_dependencies)
inspector = declare_dependency(link_with: inspector_lib, dependencies: inspector_dependencies)
