# @package _global_
# Sensor ablation: all sensors, all but one, each alone, and none. The jobs are generated from the study's sensors.
hydra:
  mode: MULTIRUN
