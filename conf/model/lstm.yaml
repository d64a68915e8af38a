# Long short-term memory (LSTM) network with temporal attention.
_target_: stresspipe.models.forecasters.lstm.Lstm
hidden: 8
temporal_attention: true
learning_rate: 0.001
batch_size: 64
max_steps: 10000
patience: 6
tolerance: 0.005
validation_share: 0.2
device: ${device}
