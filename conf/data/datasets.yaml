# Published datasets below data_root. null: the task's.
defaults: [_base, _self_]

kind: datasets
train: null
test: null
