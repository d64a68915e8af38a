# K-EmoPhone dataset. Written from a description of its files, and not tested on the real download.
name: kemophone
path: null
ignore: []
timezone: Asia/Seoul
scale: [-3, -2, -1, 0, 1, 2, 3]
files: EsmResponse.csv
columns:
  participant: pcode
  time: responseTime
  stress: stress
  prompt: scheduledTime
  context: [attention, disturbance, duration]
survey:
  intake:
    files: UserInfo.csv
    # PSS, PHQ and GHQ were administered after the study week, so they leak future data. To use them anyway, add
    # "PSS|PSS10", "PHQ|PHQ9" and "GHQ|GHQ12".
    columns: [age, openness, conscientiousness, neuroticism, extraversion, agreeableness]
    categories: [gender]
# Zhang et al.'s sleep rule: the longest screen-off interval that begins within the sensor's onset_hours.
sleep: screen.off
# The inclusion criteria of Zhang et al., who keep repeated submissions.
inclusion: {expiry_minutes: 10, min_reports: 35}
repeats_within_seconds: 0
daily: {history_days: [5, 4, 3], horizon_days: [2, 2, 2], stride_days: 1}
sensor_time: timestamp
sensors:
  acceleration: {kind: level, signal: acceleration, files: "{participant}/Acceleration.csv", columns: [x, y, z], magnitude: true, step_seconds: 0.25, max_gap_minutes: 1}
  light: {kind: level, files: "{participant}/AmbientLight.csv", columns: [brightness], step_seconds: 1, max_gap_minutes: 1}
  calories: {kind: counter, files: "{participant}/Calorie.csv", columns: [totalCalories]}
  distance: {kind: counter, files: "{participant}/Distance.csv", columns: [totalDistance]}
  gait: {kind: level, files: "{participant}/Distance.csv", columns: [pace, speed], step_seconds: 1, max_gap_minutes: 1}
  motion: {kind: state, files: "{participant}/Distance.csv", column: motionType, values: [idle, walking, jogging, running], max_gap_hours: 0.1}
  eda: {kind: eda, files: "{participant}/EDA.csv", column: resistance, unit: kiloohm, rate_hz: 5}
  heart: {kind: level, signal: heart_rate, files: "{participant}/HR.csv", columns: [bpm], valid: [30, 220], standardise: true, step_seconds: 1, max_gap_minutes: 5}
  beats: {kind: level, files: "{participant}/RRI.csv", columns: [interval], standardise: true, statistics: heartbeat, step_seconds: 0, max_gap_minutes: 5}
  skin: {kind: level, signal: temperature, files: "{participant}/SkinTemperature.csv", columns: [temperature], valid: [15, 45], standardise: true, max_gap_minutes: 5}
  steps: {kind: counter, files: "{participant}/StepCount.csv", columns: [totalSteps]}
  uv_exposure: {kind: counter, files: "{participant}/UltraViolet.csv", columns: [totalExposure]}
  uv: {kind: state, files: "{participant}/UltraViolet.csv", column: intensity, values: [none, low, medium, high], max_gap_hours: 0.1}
  confidence:
    kind: level
    files: "{participant}/ActivityEvent.csv"
    columns: [confidenceUnknown, confidenceOnFoot, confidenceWalking, confidenceInVehicle, confidenceOnBicycle, confidenceRunning, confidenceTilting]
    step_seconds: 5
    max_gap_minutes: 60
  activity:
    kind: state
    files: "{participant}/ActivityTransition.csv"
    column: transitionType
    labels: {ENTER_STILL: still, ENTER_WALKING: walking, ENTER_RUNNING: running, ENTER_IN_VEHICLE: in_vehicle, ENTER_ON_BICYCLE: on_bicycle}
    max_gap_hours: 24
  apps: {kind: apps, files: "{participant}/AppUsageEvent.csv", lookup: null}
  battery: {kind: level, files: ["{participant}/BatteryEvent.csv", "{participant}/Battery.csv"], columns: [level, temperature], max_gap_minutes: 60}
  battery_status: {kind: state, files: ["{participant}/BatteryEvent.csv", "{participant}/Battery.csv"], column: status, values: [charging, discharging, full, not_charging]}
  calls: {kind: event, files: "{participant}/CallEvent.csv", duration: duration, duration_unit_seconds: 0.001, columns: [timesContacted], max_gap_hours: 168}
  # isConnected is inverted: the logger fills it from Android's flag for no connectivity.
  network: {kind: connectivity, files: "{participant}/Connectivity.csv", column: type, flag: isConnected, connected: "false", max_gap_hours: 48}
  traffic: {kind: event, files: "{participant}/DataTraffic.csv", columns: [rxKiloBytes, txKiloBytes], max_gap_hours: 6}
  installed: {kind: installed_apps, files: "{participant}/InstalledApp.csv"}
  location: {kind: gps, files: "{participant}/Location.csv", lookup: null}
  media:
    kind: event
    files: "{participant}/MediaEvent.csv"
    column: mimetype
    labels: {image/jpeg: image, image/png: image, image/gif: image, video/mp4: video}
    max_gap_hours: 168
  messages: {kind: event, files: "{participant}/MessageEvent.csv", column: messageBox, labels: {SENT: sent, INBOX: received}, max_gap_hours: 168}
  wifi: {kind: wifi, files: "{participant}/WiFi.csv"}
  screen: {kind: screen, files: "{participant}/ScreenEvent.csv", column: type, onset_hours: [21, 7]}
  ringer: {kind: state, files: "{participant}/RingerModeEvent.csv", column: type, values: [normal, silent, vibrate], max_gap_hours: 168}
  charger: {kind: state, files: "{participant}/ChargeEvent.csv", column: type, values: [disconnected], max_gap_hours: 48}
  power_save: {kind: state, files: "{participant}/PowerSaveEvent.csv", column: type, values: [activate], max_gap_hours: 168}
  power: {kind: state, files: "{participant}/OnOffEvent.csv", column: type, values: ["on"], max_gap_hours: 168}
