bench_sources = files('bench.cpp', 'checks.cpp', 'conversations.cpp', 'floods.cpp', 'main.cpp', 'packets.cpp', 'rig.cpp',
  'scaling.cpp')
