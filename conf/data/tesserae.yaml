# Tesserae dataset. Written from a description of its files, and not tested on the real download.
name: tesserae
path: null
ignore: []
timezone: UTC
scale: [1, 2, 3, 4, 5]
files: "{participant}/GroundTruthSurvey/*DailiesScored*.csv"
time_format: null
columns: {time: date, stress: stress|stress.d}
survey:
  demographics: {files: "{participant}/GroundTruthSurvey/*IGTBDemographics*.csv", categories: [gender, age_range]}
daily: {history_days: [35, 30, 25], horizon_days: [19, 17, 12], stride_days: null, first_days: 56, min_answered_days: 46, class_starts: [2, 4]}
