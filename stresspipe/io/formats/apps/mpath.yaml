# The timestamps look like Unix seconds, but encode the participant's local time.
columns: {participant: connectionId, time: timeStampStart, form: questionListName}
local_times: true
timezone_column: timeZoneOffset
