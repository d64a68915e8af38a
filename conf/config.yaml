# The root config. Its defaults are the baseline detection pipeline of Zhang et al., on synthetic data.
defaults:
  - _self_
  # Registered in Hydra's ConfigStore by stresspipe, so that `data` accepts any key without a `+`.
  - open_data
  - data: demo
  - preprocessing: reports
  - features: sensors
  - preparation: standardise
  - selection: lasso
  - split: loso
  - resampling: smote_nc
  - model: xgboost
  - personalization: generalised
  - calibration: held_out
  - embedding: null
  - decision: null
  - evaluation: default
  # These four come last because they override options of the groups above.
  - target: high
  - task: detect
  - experiment: null
  - table: null
  - override hydra/job_logging: disabled
  - override hydra/hydra_logging: disabled

action: evaluate
sensors: all
saved: null
repeat: null
predict:
  every_minutes: null
  at: null
  min_history_days: null
  map_scale: false
  explain: true
alerts:
  per_day: null
  spend: 0.5
  threshold: null
  cooldown_hours: 1
  quiet_from: "22:00"
  quiet_until: "08:00"
  every_minutes: 30
  pacing: true
  require_evidence: true
  probability: 1
  seed: ${seed}
  log: null
  outcome_hours: 3
questions:
  share: null
  receptivity_model: null
  min_receptivity: null
validate:
  min_reports: 1

seed: 0
jobs: null
device: cpu
paths:
  outputs: outputs
  cache: null
cache_gb: 5

experiment:
  name: ${hydra:runtime.choices.experiment}
table:
  name: ${hydra:runtime.choices.table}

# stresspipe creates the output directories itself.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    # stresspipe overrides this for a launcher. Until then it is missing, which stops Hydra's own sweeper.
    dir: ${hydra.runtime.output_dir}
    subdir: .
  job:
    name: stresspipe
