shared: {kind: features, files: "*.csv", participant: pid, skip_files_without_columns: true}
sensors:
  features:
    # As in GLOBEM: a row for each participant and date, and columns named type:feature:segment.
    - time: date
      period: day
      columns: ["*:*:*"]
      # These are normalized by, or aggregate, days that may come later, which would be data leakage.
      without: ["*_norm:*", "*_dis:*", "*:weekday", "*:weekend"]
      ends_at_hour: {"*:night": 6, "*:morning": 12, "*:afternoon": 18}
    # As RAPIDS writes them. A segment's end is its last second.
    - {reader: {_target_: stresspipe.io.formats.rapids.RapidsSegments}, time: end, period: 1s, columns: ["*:*"], max_gap_hours: 25}
