# A seeded synthetic study. With `effect: 0`, the responses are pure noise.
name: demo
synthetic: {people: 12, days: 56, effect: 1, seed: 0}
path: null
timezone: Europe/Berlin
scale: [1, 2, 3, 4, 5]
files: "{participant}/reports.csv"
columns: {time: time, stress: stress, prompt: prompted, context: [company]}
survey:
  intake: {files: survey.csv, columns: [age, neuroticism], categories: [gender]}
sleep: screen.off
inclusion: {expiry_minutes: 10}
daily: {history_days: [21, 14, 7], horizon_days: [7, 7, 7], stride_days: 7, min_answered_share: 0.5}
sensors:
  heart: {kind: level, signal: heart_rate, files: "{participant}/wristband.csv", columns: [heart_rate], step_seconds: 60, standardise: true, period: none}
  walk: {kind: counter, files: "{participant}/wristband.csv", columns: [steps], period: none}
  activity: {kind: state, files: "{participant}/activity.csv", column: activity, values: [still, walking], period: none}
  screen: {kind: screen, files: "{participant}/screen.csv", column: screen, labels: {"on": "on", "off": "off"}, onset_hours: [21, 7], period: none}
  calls: {kind: event, files: "{participant}/calls.csv", duration: seconds, period: none}
  location: {kind: gps, files: "{participant}/gps.csv", period: none}
