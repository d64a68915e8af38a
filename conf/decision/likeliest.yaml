# Maximum a posteriori (MAP) decision rule: the class with the highest probability.
defaults: [balanced, _self_]
balance: 0
