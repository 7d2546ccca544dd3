# The page goes out with every challenge, so the scripts lose their indentation and their lines of comment.
fs = import('fs')
assets = {'page': fs.read('page/page.html')}
foreach script : ['solve', 'link', 'form']
  script_lines = []
  foreach line : fs.read('page' / script + '.js').split('\n')
    if line.strip() != '' and not line.strip().startswith('//')
      script_lines += line.split('  // ')[0].strip()
    endif
  endforeach
  assets += {script: '\n'.join(script_lines)}
endforeach
configure_file(input: 'page/assets.hpp.in', output: 'assets.hpp', configuration: assets)

challenge_lib = static_library('challenge', 'cross_origin.cpp', 'page.cpp', 'passes.cpp', 'visitor.cpp',
  dependencies: [config, http])
challenge = declare_dependency(link_with: challenge_lib, dependencies: [config, http])
