# Selects the samples and their splits. `train` and `check` share these.
task: ???
data_root: null  # null: $LOWLEVEL_SEG_DATA, else ./data
bit_depth: null  # of 16-bit image files that do not declare it, such as 12
size: ${task.size}
negatives: null
unlabelled: null
labelled_fraction: ${oc.select:data.presets.labelled_fraction,1.0}
val_fraction: 0.0
split_seed: 0
test: true
