# Frames, a simulator with a clock, and scripted connections through it. It does not need GoogleTest.
scene_lib = static_library('scene',
  'bad_path.cpp', 'challenge.cpp', 'conversation.cpp', 'frames.cpp', 'requests.cpp', 'scene.cpp', 'checked_scene.cpp',
  'inspected_scene.cpp', 'random_filters.cpp', 'tcp_end.cpp',
  include_directories: include_directories('..'), dependencies: [config_reader, slowpath], override_options: test_options)
scene = declare_dependency(link_with: scene_lib, dependencies: [config_reader, slowpath, test_support])
