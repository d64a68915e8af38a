# @package _global_
# Classification: whether the response is above the threshold for high stress.
target: high
