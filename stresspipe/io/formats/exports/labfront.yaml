# Garmin device streams, with Garmin Connect as a fallback in their gaps. Rows are timestamped at their start.
shared: {time: unixTimestampInMs, time_format: ms}
sensors:
  heart_rate:
    - {quantity: heart_rate, files: garmin-device-heart-rate/*.csv, headers: {bpm: beatsPerMinute}, period: none}
    - {quantity: heart_rate, files: garmin-connect-daily-heart-rate/*.csv, headers: {bpm: beatsPerMinute}, period: 15s}
  beats:
    # A row is timestamped with the beat at which its inter-beat interval starts.
    - {quantity: beats, files: garmin-device-bbi/*.csv, headers: {ms: bbi}, period: 2s}
  steps:
    - {quantity: steps, files: garmin-device-step/*.csv, headers: {count: steps}, period: 1min}
    - {quantity: steps, files: garmin-connect-epoch/*.csv, headers: {count: steps}, period: 15min, told_apart_by: activityType}
  stress_score:
    - {kind: level, files: garmin-device-stress/*.csv, columns: [stressLevel], valid: [0, 100], step_seconds: 60, period: none}
    - {kind: level, files: garmin-connect-stress/*.csv, columns: [stressLevel], valid: [0, 100], step_seconds: 60, period: 3min}
  resting_heart_rate:
    - {quantity: resting_heart_rate, files: garmin-connect-daily-summary/*.csv, headers: {bpm: restingHeartRateInBeatsPerMinute}, period: day}
