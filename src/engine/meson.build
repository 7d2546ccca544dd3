engine_sources = files(
  'budgets.cpp', 'engine.cpp', 'from_inside.cpp', 'from_outside.cpp', 'handshakes.cpp', 'head_buffers.cpp',
  'known_clients.cpp', 'ladder.cpp', 'last_rung.cpp', 'limiter.cpp', 'offender_sketch.cpp', 'readers.cpp', 'reaper.cpp',
  'replier.cpp', 'requests.cpp', 'return_path.cpp', 'rule_limiter.cpp', 'runs.cpp', 'slow_guard.cpp', 'strays.cpp',
  'stream_entries.cpp', 'stream_refusals.cpp', 'streams.cpp', 'syns.cpp', 'worker_state.cpp')
engine_lib = static_library('engine', engine_sources, dependencies: [policy, wire])
engine = declare_dependency(link_with: engine_lib, dependencies: [policy, wire])
