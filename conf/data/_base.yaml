# The keys of every kind of data.
foreground: null  # the labels of an export that a binary task learns. null: its only label, or for evaluate as trained
extra_tests: null  # your own test sets: PATH, NAME:PATH, or a list of those
