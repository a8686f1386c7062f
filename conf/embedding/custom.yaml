# Your own model: embedding._target_ names it, and any other key is an argument.
_target_: ???
