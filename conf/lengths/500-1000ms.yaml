# @package segments
min_length: 50
max_length: 100
