# Google Takeout, which has most quantities both as JSON and as CSV (*_GoogleData). The second is a fallback for the first.
# JSON steps and heart rate are in UTC, without a designator. JSON calories and sleep, and the HRV details, are in local time.
sensors:
  heart_rate:
    - {quantity: heart_rate, files: [heart_rate-*.json, heart_rate.json], headers: {bpm: value.bpm}, time: dateTime, time_format: &us "%m/%d/%y %H:%M:%S", timezone: UTC, period: none}
    - {quantity: heart_rate, files: heart_rate_2*.csv, headers: {bpm: beats per minute}, time: timestamp, period: none}
  steps:
    # Fitbit has merged the devices in the JSON. In the CSV they overlap.
    - {quantity: steps, files: [steps-*.json, steps.json], headers: {count: value}, time: dateTime, time_format: *us, timezone: UTC, period: 1min}
    - {quantity: steps, files: steps_2*.csv, headers: {count: steps}, time: timestamp, period: 1min, source_column: data source}
  energy:
    - {quantity: energy, files: [calories-*.json, calories.json], headers: {kcal: value}, time: dateTime, time_format: *us, period: 1min}
    - {quantity: energy, files: calories_2*.csv, headers: {kcal: calories}, time: timestamp, period: 1min, source_column: data source}
  sleep:
    # The CSV is first because its times have an offset.
    - {kind: interval, files: [UserSleeps_2*.csv, UserSleeps.csv], headers: {startTime: sleep_start, endTime: sleep_end, minutesAsleep: minutes_asleep}, time: startTime, end: endTime, asleep: minutesAsleep}
    - {kind: interval, files: [sleep-*.json, sleep.json], reader: {_target_: stresspipe.io.formats.fitbit.FitbitSleep}, time: startTime, end: endTime, asleep: minutesAsleep}
  resting_heart_rate:
    # The CSV writes the local date as midnight UTC. It is first because the JSON pads absent days with 0.
    - {quantity: resting_heart_rate, files: [daily_resting_heart_rate.csv, daily_resting_heart_rate_2*.csv], headers: {bpm: beats per minute}, time: timestamp, local_times: true, period: day}
    - {quantity: resting_heart_rate, files: [resting_heart_rate-*.json, resting_heart_rate.json], headers: {bpm: value.value}, time: dateTime, time_format: *us, period: day}
  rmssd:
    - {quantity: variability, files: Heart Rate Variability Details*.csv, headers: {ms: rmssd}, time: timestamp, period: 5min}
    - {quantity: variability, files: heart_rate_variability_2*.csv, headers: {ms: root mean square of successive differences milliseconds}, time: timestamp, period: 5min}
  stress_score:
    - {kind: features, files: Stress Score.csv, columns: [STRESS_SCORE], time: UPDATED_AT, timezone: UTC, period: none, missing: [0], max_gap_hours: 36}
