cli11 = dependency('CLI11', include_type: 'system')

configure_file(input: 'setup/example_config.hpp.in', output: 'example_config.hpp',
  configuration: {'CONFIG': import('fs').read('../../deploy/seawall.toml')})

seawalld_sources = files(
  'check.cpp',
  'daemon.cpp',
  'doctor/daemon_warnings.cpp',
  'doctor/doctor.cpp',
  'doctor/machine.cpp',
  'doctor/ports.cpp',
  'replay/refusal_log.cpp',
  'replay/replay.cpp',
  'replay/text_report.cpp',
  'run.cpp',
  'seawalld.cpp',
  'setup/init.cpp',
  'setup/inventory.cpp',
  'setup/no_iommu.cpp',
  'setup/pci_card.cpp',
  'setup/prepare.cpp',
)
seawalld_dependencies = [cli11, capture, admin, dpdk, openssl, declare_dependency(include_directories: '.')]

seawallctl_sources = files(
  'ctl/attacks.cpp',
  'ctl/block_and_allow.cpp',
  'ctl/capture.cpp',
  'ctl/challenge.cpp',
  'ctl/client.cpp',
  'ctl/divert_and_drain.cpp',
  'ctl/filter.cpp', 'ctl/signature.cpp',
  'ctl/list_explain_events.cpp',
  'ctl/main.cpp',
  'ctl/mode_bypass_reload.cpp',
  'ctl/null_route_and_fleet.cpp',
  'ctl/output.cpp',
  'ctl/rate_and_box.cpp',
  'ctl/status_top_report.cpp',
  'ctl/token.cpp',
)
seawallctl_dependencies = [cli11, capture, api, config_reader, stubs, quota_stubs, openssl]

seawall_gen_sources = files('gen/live.cpp', 'gen/main.cpp')
seawall_gen_dependencies = [cli11, capture, traffic, config, dataplane, dpdk]
