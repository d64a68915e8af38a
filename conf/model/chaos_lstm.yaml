# LSTM on the time-delay embedding, with dimension attention and temporal attention (Li et al.).
defaults: [lstm, _self_]
_target_: stresspipe.models.forecasters.lstm.ChaosLstm
dimension_attention: true
