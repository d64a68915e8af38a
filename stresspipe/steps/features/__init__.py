"""Step 2: feature extraction, from sensor streams and earlier EMA responses to a feature table.

- `extraction`: `Features`, the entry point, which builds the enabled blocks and runs them on a study.
- `blocks`: the `Block` base class, and the time, window, sleep and survey blocks.
- `autoregressive`, `routine`, `physiology`: the blocks for earlier responses, sensor history and wearable signals.
- `window_statistics`, `window_kernels`: the statistics of a stream in a time window.
- `table`: feature tables and the metadata of their columns.
- `forecast_windows`: the sliding windows that forecasters take in place of a feature table.
"""
