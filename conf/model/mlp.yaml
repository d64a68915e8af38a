# Multilayer perceptron (MLP).
_target_: stresspipe.models.multilayer.MultilayerPerceptron
hidden: [100]
max_epochs: 200
