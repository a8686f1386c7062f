defaults: [/settings/Exact@_here_]
