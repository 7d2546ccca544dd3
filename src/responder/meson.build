# The page goes out with every challenge, so the script loses its indentation and its lines of comment.
fs = import('fs')
script_lines = []
foreach line : fs.read('page/widget.js').split('\n')
  if line.strip() != '' and not line.strip().startswith('//')
    script_lines += line.split('  // ')[0].strip()
  endif
endforeach
configure_file(input: 'page/assets.hpp.in', output: 'assets.hpp',
  configuration: {'PAGE': fs.read('page/page.html'), 'SCRIPT': '\n'.join(script_lines)})

responder_lib = static_library('responder',
  'challenge_page.cpp', 'doorman.cpp', 'handshake_queue.cpp', 'pages.cpp', 'responder.cpp', 'rule_pages.cpp', 'responder_tls.cpp',
  'simulator.cpp', 'tcp_socket.cpp', 'tls.cpp',
  dependencies: engine)
responder = declare_dependency(link_with: responder_lib, dependencies: engine)
