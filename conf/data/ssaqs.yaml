# SSAQS dataset: students' daily stress ratings, with Fitbit data.
# Its timestamps follow four conventions: m-Path's local epochs, UTC, naive local time, and local time marked as UTC.
name: ssaqs
path: null
ignore: []
timezone: America/Mexico_City
format: mpath
files: "{participant}/daily_questions.csv"
scale: 0..100
columns: {stress: stress, items: [anxiety]}
sensor_time: timestamp
sensors:
  steps: {kind: event, files: "{participant}/steps.csv", columns: [steps], period: 1min, max_gap_hours: 24}
  activity:
    kind: state
    files: "{participant}/activity_level.csv"
    column: level
    values: [sedentary, lightly_active, moderately_active, very_active]
    period: 1min
    max_gap_minutes: 30
  # The wristband writes its minimum value, 50, when it has no reading.
  oxygen: {kind: level, files: "{participant}/oxygen.csv", columns: [value], missing: [50], step_seconds: 60, period: none}
  hrv: {kind: level, files: "{participant}/hrv.csv", columns: [rmssd, low_frequency, high_frequency], step_seconds: 0, period: 5min}
  sleep: {kind: features, files: "{participant}/sleep.csv", columns: [overall_score, deep_sleep_in_minutes], local_times: true, period: none, max_gap_hours: 24}
  stress_score:
    kind: features
    files: "{participant}/stress.csv"
    columns: [STRESS_SCORE]
    missing: [0]
    time: UPDATED_AT
    timezone: UTC
    period: none
    max_gap_hours: 36
