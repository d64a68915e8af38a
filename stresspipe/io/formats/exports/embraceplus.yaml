# Raw Avro files, with the per-minute files as a fallback in their gaps. Per-minute rows are timestamped at their start.
shared: {time: time|timestamp_unix, time_format: ms}
sensors:
  eda:
    - kind: eda
      files: "*.avro"
      column: value
      rate_hz: 4
      reader: {_target_: stresspipe.io.formats.empatica.EmbracePlus, stream: eda}
  conductance:
    - {kind: level, files: "*_eda.csv", columns: [microsiemens], headers: {microsiemens: eda_scl_usiemens}, step_seconds: 60, period: 1min}
  pulse:
    - {kind: pulse_wave, files: "*.avro", column: value, reader: {_target_: stresspipe.io.formats.empatica.EmbracePlus, stream: bvp}}
  beats:
    - quantity: beats
      files: "*.avro"
      headers: {ms: value}
      reader: {_target_: stresspipe.io.formats.empatica.EmbracePlus, stream: systolicPeaks}
  heart_rate:
    - {quantity: heart_rate, files: "*_pulse-rate.csv", headers: {bpm: pulse_rate_bpm}, period: 1min}
  rmssd:
    - {quantity: variability, files: "*_prv.csv", headers: {ms: prv_rmssd_ms}, period: 1min}
  temperature:
    - quantity: temperature
      files: "*.avro"
      headers: {celsius: value}
      reader: {_target_: stresspipe.io.formats.empatica.EmbracePlus, stream: temperature}
    - {quantity: temperature, files: "*_temperature.csv", headers: {celsius: temperature_celsius}, period: 1min}
  acceleration:
    - {quantity: acceleration, files: "*.avro", reader: {_target_: stresspipe.io.formats.empatica.EmbracePlus, stream: accelerometer}}
  steps:
    - quantity: steps
      files: "*.avro"
      headers: {count: value}
      reader: {_target_: stresspipe.io.formats.empatica.EmbracePlus, stream: steps}
    - {quantity: steps, files: "*_step-counts.csv", headers: {count: step_counts}, period: 1min}
