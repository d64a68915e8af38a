# Device-independent defaults for each quantity, so that its streams have the same names and units on every device.
heart_rate: {kind: heart_rate, columns: [bpm]}
resting_heart_rate: {kind: level, columns: [bpm], valid: [25, 250], step_seconds: 0, max_gap_hours: 24}
beats: {kind: level, signal: beats, columns: [ms], valid: [250, 2000], statistics: intervals, step_seconds: 0, max_gap_minutes: 5}
variability: {kind: level, columns: [ms], valid: [1, 500], step_seconds: 0}
temperature: {kind: level, signal: temperature, columns: [celsius], valid: [15, 45], step_seconds: 1, max_gap_minutes: 5}
acceleration: {kind: level, signal: acceleration, columns: [x, y, z], magnitude: true, step_seconds: 0.25, max_gap_minutes: 1}
steps: {kind: event, columns: [count], valid: [0, 100000], max_gap_hours: 24}
energy: {kind: event, columns: [kcal], valid: [0, 20000], max_gap_hours: 24}
