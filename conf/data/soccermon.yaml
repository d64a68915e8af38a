# SoccerMon dataset: football players' daily stress ratings.
name: soccermon
path: null
ignore: []
timezone: Europe/Oslo
# A higher rating means less stress.
scale: [5, 4, 3, 2, 1]
files: "*.csv"
time_format: null
wide: null
columns: {participant: player_id, time: date, stress: stress}
daily: {history_days: [35, 30, 25], horizon_days: [19, 17, 12], stride_days: 19, min_answered_share: 0.8}
