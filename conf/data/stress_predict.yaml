# Stress-Predict dataset: a laboratory protocol with the Empatica E4. Its labels are packaged: see docs/datasets.md.
name: stress_predict
path: null
ignore: []
timezone: Europe/Dublin
protocol: stress_predict
columns: {start: start, end: end}
scale: [0, 1]
spans: {every_seconds: 10, skip_seconds: 60}
exports:
  wrist: {format: empatica_e4, files: "Raw_data/{participant}"}
