# One table per sensor, holding all participants, named as in AWARE or as in RAPIDS.
shared: {time: timestamp|time, participant: device_id, period: none}
sensors:
  screen: [{kind: aware_screen, files: [screen.csv, phone_screen_raw.csv]}]
  calls: [{kind: aware_calls, files: [calls.csv, phone_calls_raw.csv]}]
  location: [{kind: gps, files: [locations.csv, phone_locations_raw.csv], latitude: double_latitude, longitude: double_longitude}]
  battery:
    - {kind: level, files: &battery [battery.csv, phone_battery_raw.csv], columns: [percent], headers: {percent: battery_level}, valid: [0, 100], max_gap_minutes: 180}
  # Only the status code for charging is the same on Android and on early iOS clients.
  charger: [{kind: state, files: *battery, column: battery_status, labels: {2: charging, 1: not_charging, 3: not_charging, 4: not_charging, 5: not_charging}}]
  activity:
    - _target_: stresspipe.sensors.phone.AwareActivity
      files: [plugin_google_activity_recognition*.csv, plugin_ios_activity_recognition*.csv]
      column: activity_name|activities
      labels:
        still: still
        walking: walking
        on_foot: walking
        running: running
        in_vehicle: in_vehicle
        on_bicycle: on_bicycle
        "[stationary]": still
        "[walking]": walking
        "[running]": running
        "[automotive]": in_vehicle
        "[stationary,automotive]": in_vehicle
        "[cycling]": on_bicycle
