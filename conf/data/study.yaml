# A directory with its own study.yaml. Any key of that file can be overridden, including those not listed here.
path: null
description: study.yaml
timezone: null
time_format: null
day_ends_at: null
scale: null
files: null
format: null
unanswered: null
repeats_within_seconds: null
ignore: null
columns: {participant: null, time: null, stress: null, items: null}
spans: {every_seconds: null, skip_seconds: null}
construct: null
