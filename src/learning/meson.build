learning_lib = static_library('learning',
  'auto_budget.cpp', 'baseline.cpp', 'budget_learner.cpp', 'calm_samples.cpp', 'client_history.cpp', 'learner.cpp',
  'packet_features.cpp', 'request_features.cpp', 'signature_maker.cpp', 'signature_search.cpp', 'signatures.cpp',
  'strain.cpp',
  dependencies: engine)
learning = declare_dependency(link_with: learning_lib, dependencies: engine)
