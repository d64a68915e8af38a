# DeepStress dataset: EMA stress ratings with GPS, activity and app usage from phones.
name: deepstress
path: null
ignore: []
timezone: Asia/Seoul
scale: [1, 2, 3, 4, 5]
files: "{participant}/esm.csv"
columns: {time: timestamp, stress: stress}
# The inclusion criteria of Zhang et al., who keep repeated submissions.
inclusion: {min_reports: 35}
repeats_within_seconds: 0
daily: {history_days: null, horizon_days: null, stride_days: auto, min_answered_share: 0}
sensors:
  confidence:
    kind: level
    files: "{participant}/physical_activity.csv"
    columns: [UNDEFINED, ON_FOOT, WALKING, IN_VEHICLE, ON_BICYCLE, RUNNING, TILTING]
    blank_is_zero: true
    step_seconds: 5
    # Android stops reporting while the phone is stationary.
    max_gap_minutes: 60
  activity:
    kind: state
    files: "{participant}/physical_activity_transition.csv"
    where: {isEntered: ["true", "1"]}
    column: Type
    values: [still, walking, running, in_vehicle, on_bicycle]
    max_gap_hours: 24
  location: {kind: gps, files: "{participant}/location.csv", lookup: null}
  apps: {kind: apps, files: "{participant}/app_usage_event.csv", lookup: null}
