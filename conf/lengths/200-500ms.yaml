# @package segments
min_length: 20
max_length: 50
