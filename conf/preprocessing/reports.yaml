# Exclusion criteria and the label threshold for individual EMA responses.
_target_: stresspipe.steps.preprocessing.Preprocessing
# `auto` uses the dataset's criterion in data.inclusion. If it has none, nothing is excluded.
expiry_minutes: auto
min_reports: auto
max_class_ratio: null
drop_neutral: false
first_reports: null
drop_first_day: false
threshold: scale_middle
lead_hours: 0
episode_hours: null
