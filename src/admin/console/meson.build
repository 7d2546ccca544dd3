# The console is one page, so that a proxy need forward only / and /edge/.
console_script = ''
foreach name : ['dom', 'words', 'api', 'widgets', 'changes', 'overview', 'attacks', 'lookup', 'lists', 'filters', 'mode',
    'main']
  console_script += import('fs').read(name + '.js')
endforeach
configure_file(input: 'console_files.hpp.in', output: 'console_files.hpp', configuration: {
  'markup': import('fs').read('console.html'), 'style': import('fs').read('console.css'), 'script': console_script})

console = declare_dependency(dependencies: [fmt, openssl],
  link_with: static_library('console', 'console.cpp', include_directories: headers, dependencies: [fmt, openssl],
    override_options: light))
