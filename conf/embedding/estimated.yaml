# Time-delay embedding: the delay from mutual information, and the dimension from Cao's method.
_target_: stresspipe.steps.features.forecast_windows.DelayEmbedding
delay: auto
dimension: auto
