# Each record is available at its end time. The XML file's name depends on the phone's language.
shared: {files: "*.xml", reader: {_target_: stresspipe.io.formats.apple_health.AppleHealth}, time: end, time_format: ms, period: none}
sensors:
  heart_rate: [{quantity: heart_rate, where: {quantity: heart_rate}, headers: {bpm: value}}]
  resting_heart_rate: [{quantity: resting_heart_rate, where: {quantity: resting_heart_rate}, headers: {bpm: value}}]
  sdnn: [{quantity: variability, where: {quantity: sdnn}, headers: {ms: value}, max_gap_minutes: 360}]
  oxygen: [{kind: level, where: {quantity: oxygen}, columns: [percent], headers: {percent: value}, step_seconds: 0, max_gap_minutes: 360}]
  # Both the phone and the watch record these three quantities.
  steps: [{quantity: steps, where: {quantity: steps}, headers: {count: value}, source_column: source, start_column: start}]
  distance: [{kind: event, where: {quantity: distance}, columns: [metres], headers: {metres: value}, max_gap_hours: 24, source_column: source, start_column: start}]
  active_energy: [{quantity: energy, where: {quantity: active_energy}, headers: {kcal: value}, source_column: source, start_column: start}]
  sleep: [{kind: interval, where: {quantity: sleep}, time: start, end: end}]
