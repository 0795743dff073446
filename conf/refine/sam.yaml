defaults:
  - sam_paper
  - _self_

# An unweighted vote removes thin classes, which a model predicts only partially, so rare classes get more weight.
balance: 0.5
