# @package _global_
# Thual et al. 2018: five ranges of lengths, each with δ over the paper's usual range. A range is searched once.
defaults:
  - override /method: paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      lengths: 100-200ms,200-300ms,300-500ms,500-1000ms,200-500ms
      method.delta: 0.5,1,2,3
