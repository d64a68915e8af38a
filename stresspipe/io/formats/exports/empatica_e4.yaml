shared: {time: time, time_format: ms, period: none}
sensors:
  eda:
    - kind: eda
      files: EDA.csv
      column: microsiemens
      rate_hz: 4
      reader: {_target_: stresspipe.io.formats.empatica.E4Signal, columns: [microsiemens]}
  pulse:
    - kind: pulse_wave
      files: BVP.csv
      column: volume
      reader: {_target_: stresspipe.io.formats.empatica.E4Signal, columns: [volume]}
  heart_rate:
    - quantity: heart_rate
      files: HR.csv
      reader: {_target_: stresspipe.io.formats.empatica.E4Signal, columns: [bpm]}
  beats:
    - {quantity: beats, files: IBI.csv, reader: {_target_: stresspipe.io.formats.empatica.E4Beats}}
  temperature:
    - quantity: temperature
      files: TEMP.csv
      reader: {_target_: stresspipe.io.formats.empatica.E4Signal, columns: [celsius]}
  acceleration:
    - quantity: acceleration
      files: ACC.csv
      reader: {_target_: stresspipe.io.formats.empatica.E4Signal, columns: [x, y, z], unit: 0.015625}
