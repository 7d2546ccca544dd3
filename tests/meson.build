gtest = [dependency('gtest', main: true), dependency('gmock')]
test_support = declare_dependency(include_directories: include_directories('.'), dependencies: gtest)
# Tests are quicker to run unoptimised than to optimise.
test_options = ['optimization=0']

subdir('support')
subdir('base')
subdir('wire')
subdir('capture')
subdir('traffic')
subdir('table')
subdir('quota')
subdir('policy')
subdir('supervisor')
subdir('engine')
subdir('challenge')
subdir('responder')
subdir('dataplane')
subdir('control')
subdir('fuzz')
