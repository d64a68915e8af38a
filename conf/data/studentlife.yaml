# StudentLife dataset: students' EMA stress ratings, with phone sensing and surveys.
name: studentlife
path: null
ignore: []
construct: stress
timezone: America/New_York
# Feeling great, feeling good, a little stressed, definitely stressed, stressed out.
scale: [5, 4, 1, 2, 3]
files: "Stress/Stress_{participant}.json"
columns: {time: resp_time, stress: level}
# Response timestamps are four hours ahead of the sensors: uncorrected, half fall while the phone is locked.
clock_offset_hours: -4
skip_files_without_columns: true
survey:
  big_five:
    files: survey/BigFive.csv
    participant: uid
    where: {type: pre}
    answers: {Disagree strongly: 1, Disagree a little: 2, Neither agree nor disagree: 3, Agree a little: 4, Agree strongly: 5}
    scales:
      extraversion: [1, -6, 11, 16, -21, 26, -31, 36]
      agreeableness: [-2, 7, -12, 17, 22, -27, 32, -37, 42]
      conscientiousness: [3, -8, 13, -18, -23, 28, 33, 38, -43]
      neuroticism: [4, -9, 14, 19, -24, 29, -34, 39]
      openness: [5, 10, 15, 20, 25, 30, -35, 40, -41, 44]
  perceived_stress:
    files: survey/PerceivedStressScale.csv
    participant: uid
    where: {type: pre}
    answers: {Never: 0, Almost never: 1, Sometime: 2, Sometimes: 2, Fairly often: 3, Very often: 4}
    scales:
      pss: [1, 2, 3, -4, -5, 6, -7, -8, 9, 10]
# Zhang et al.'s sleep rule for phones: the longest lock interval that begins within the sensor's onset_hours.
sleep: lock
# The inclusion criterion of Zhang et al.
inclusion: {min_reports: 35}
# The classes are Li et al.'s: with two classes, "a little stressed" counts as high.
daily: {history_days: [30, 25, 20], horizon_days: [10, 10, 10], stride_days: 1, last_date: "2013-06-30", min_answered_days: 21, class_starts: [3, 4]}
sensors:
  lock: {kind: interval, files: "phonelock/phonelock_{participant}.csv", time: start, end: end, max_awakening_hours: 0, onset_hours: [21, 7]}
  charge: {kind: interval, files: "phonecharge/phonecharge_{participant}.csv", time: start, end: end}
  dark: {kind: interval, files: "dark/dark_{participant}.csv", time: start, end: end}
  conversation: {kind: interval, files: "conversation/conversation_{participant}.csv", time: start_timestamp, end: end_timestamp}
  calls:
    kind: event
    files: "call_log/call_log_{participant}.csv"
    skip_files_without_columns: true
    time: CALLS_date
    duration: CALLS_duration
    column: CALLS_type
    labels: {"1": incoming, "2": outgoing}
    max_gap_hours: 168
  messages:
    kind: event
    files: "sms/sms_{participant}.csv"
    skip_files_without_columns: true
    time: MESSAGES_date
    column: MESSAGES_type
    labels: {"1": received, "2": sent}
    max_gap_hours: 168
  location: {kind: gps, files: "gps/gps_{participant}.csv", time: time, lookup: null}
