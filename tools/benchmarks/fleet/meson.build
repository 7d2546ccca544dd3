executable('fleet-bench', 'main.cpp', dependencies: control_peers, override_options: ['optimization=0'])
