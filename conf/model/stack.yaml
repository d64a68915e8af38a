# Gaussian process on earlier responses, with a residual regressor and a cumulative logit output.
_target_: stresspipe.models.stack.Stack
trees: 0
