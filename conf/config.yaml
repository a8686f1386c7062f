# /settings/NAME stands for the class of that name in gpu_utd.settings, with its defaults, and `keys` for the rest:
# the corpus's, the device's and the command's. `--cfg job` prints them all.
defaults:
  - keys
  - corpus: null
  - method: default
  - features: plp
  - segments: grid
  - lengths: null
  - embedding: gaussian
  - search: auto
  - rescoring: auto
  - lexicon: default
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  job:
    name: gpu-utd
  output_subdir: null  # run.json holds the settings
  run:
    dir: .  # left so, a run without `out` goes to runs/CORPUS
  sweep:
    dir: .  # and a sweep to runs/CORPUS-sweep
    subdir: ${hydra.job.num}${swept:${hydra.overrides.task}}
