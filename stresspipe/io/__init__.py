"""Reading files into typed columns. Nothing here depends on a study's spec.

The modules, in the order in which a file passes through them:

- `discovery` finds files by glob pattern, and `files` opens them within size limits.
- `tables.read_table` is the entry point. It dispatches to `delimited` (CSV, TSV), to `structured` (workbooks, JSON,
  Parquet, R, SPSS, Stata) or to a vendor's reader in `formats`.
- `layout` locates the header row below any preamble, and `headers` matches the requested columns against it.
- `columns` defines `RawTable`, the chunk of rows that every reader yields, and converts its cells.
- `timestamps.parse_times` converts a time column to Unix milliseconds, using `timestamp_parsing` and `timezones`.
  `clock_times` first completes a column that holds only times of day.
"""
