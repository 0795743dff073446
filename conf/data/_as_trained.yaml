# For evaluate: the kind of data that the model file records.
defaults: [_base, _self_]

kind: as_trained
test: null
