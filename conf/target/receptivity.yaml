# @package _global_
# Classification: whether a prompt will be answered within preprocessing.expiry_minutes.
target: receptivity
