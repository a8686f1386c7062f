_target_: gpu_utd.settings.stages.Bansal
