executable('learning-bench', 'attacks.cpp', 'http_client.cpp', 'main.cpp', 'network.cpp', 'origin.cpp', 'users.cpp',
  dependencies: slowpath, override_options: light)
