"""Constants that several layers share."""

#: The label of unannotated pixels in a decoded mask. Losses and metrics exclude them.
IGNORE_INDEX = 255
