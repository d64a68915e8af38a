# @package _global_
# Detection: predict each EMA response from the data before it.
task: detect
