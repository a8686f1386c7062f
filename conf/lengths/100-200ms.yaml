# @package segments
min_length: 10
max_length: 20
