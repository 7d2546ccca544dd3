# GoBGP's and etcd's own protos, as Debian ships them.
go_sources = '/usr/share/gocode/src'
descriptors = custom_target('descriptors', output: 'descriptors.c',
  command: [find_program('embed-descriptors'), '@OUTPUT@',
    '-I', go_sources / 'github.com/osrg/gobgp/api',
    '-I', go_sources / 'go.etcd.io',
    '-I', go_sources / 'github.com/gogo/protobuf',
    '-I', go_sources / 'github.com/grpc-ecosystem/grpc-gateway/third_party/googleapis',
    'gobgp.proto', 'attribute.proto', 'etcd/etcdserver/etcdserverpb/rpc.proto'])

control_rpc = declare_dependency(dependencies: control_api,
  link_with: static_library('control_rpc', 'rpc.cpp', descriptors,
    dependencies: [control_api, grpc], override_options: ['optimization=0']))
