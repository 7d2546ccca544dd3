# The library for applications: the counters in their own process, and the client of a daemon's.
quota_library = shared_library('seawall-quota', 'client.cpp',
  link_whole: [quota_lib, base_lib], dependencies: [base, quota_stubs, threads],
  version: meson.project_version(), install: true, override_options: ['optimization=1'])
quota_client = declare_dependency(link_with: quota_library, include_directories: headers)

public = meson.project_source_root() / 'include/seawall'
foreach module, names : {'base': ['address', 'error', 'time'], 'quota': ['arguments', 'client', 'local', 'quotas']}
  foreach name : names
    install_headers(public / module / name + '.hpp', subdir: 'seawall' / module)
  endforeach
endforeach

import('pkgconfig').generate(name: 'seawall-quota', libraries: ['-L${libdir}', '-lseawall-quota'],
  description: 'Rate counters and penalty boxes, in-process or in a seawalld (C++20)')
