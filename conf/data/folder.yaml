# A custom dataset, in data_root: images/ and masks/, or a labeling tool's export.
defaults: [_base, _self_]

kind: folder
invert_masks: null  # null: false, or for evaluate as the model was trained
mask_orientation: null  # stored or oriented: whether masks ignore their images' EXIF orientation. null: oriented, and checked
test_fraction: null  # null: 0.2 if there is neither val/ nor test/
