# @package segments
min_length: 30
max_length: 50
