defaults: [/settings/Precomputed@_here_]
