defaults:
  - _hydra
  - _self_

runs: outputs
output: null  # null: report/ in the first of `runs`
baseline: null  # null: in a table of two experiments, the first
metrics: []  # empty: the task's main metrics
datasets: []  # empty: the test sets
protocols: [standard]
paper_tables: null  # null: those in which a run belongs

hydra:
  help:
    header: |
      Compare your experiments across seeds and images, as Markdown, LaTeX, CSV and one HTML page.

        python -m lowlevel_seg.report runs=outputs baseline=tuner=evp

      runs              a directory that is searched recursively for the results of train, evaluate and score, or
                        several: [A,B] (default outputs)
      output            default: report/ in the first of those
      baseline          the experiment against which the others are tested: its name, a word of it, or a run directory
      metrics           a list, or all (default: the task's main metrics)
      datasets          a list, which may include validation (default: the test sets)
      protocols         standard (default), paper or [standard,paper]
      paper_tables      true or false (default: those of the EVP paper's tables in which a run belongs)
