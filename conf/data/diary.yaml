# One file of EMA or diary responses: CSV, a workbook, Parquet, JSON, SPSS or Stata.
name: diary
path: null
# The app that exported the file: mpath, qualtrics or redcap.
format: null
# The first three default to the column names participant, time and stress.
columns: {participant: null, time: null, stress: null, date: null, prompt: null, day: null, beep: null, items: [], context: []}
# The construct that the responses measure. By default, the name of their column.
construct: null
timezone: null
timezone_column: null
files_timezone: null
local_times: false
time_format: null
day_ends_at: null
# The response codes, from lowest to highest stress. On a range, such as 0..100, responses may be decimals.
scale: [1, 2, 3, 4, 5]
unanswered: []
repeats_within_seconds: null
encoding: null
wide: null
daily: {history_days: null, horizon_days: null, stride_days: auto, min_answered_days: 1, min_answered_share: 0, class_starts: null}
