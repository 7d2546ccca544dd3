test('dataplane', executable('dataplane_test', 'appliance.cpp', 'rss_test.cpp', 'workers_test.cpp',
  dependencies: [dataplane, dpdk, cpp.find_library('rte_net_ring'), scene], override_options: test_options),
  protocol: 'gtest')

# ThreadSanitizer understands DPDK's rings only in their C11 form, and it needs a fixed address space.
threads_test = executable('threads_test', 'threads_test.cpp',
  files('../../src/dataplane/mailbox.cpp', '../../src/dataplane/published.cpp', '../../src/dataplane/ring.cpp'),
  cpp_args: ['-fsanitize=thread', '-DRTE_USE_C11_MEM_MODEL', '-Wno-tsan', '-g1'], link_args: '-fsanitize=thread',
  dependencies: [policy, dpdk, threads, test_support], override_options: test_options)
test('threads', find_program('setarch'), args: ['-R', threads_test])
