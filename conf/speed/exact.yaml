# @package _global_
# fp32, with every operation launched from Python.
speed: exact
data_on_device: false
