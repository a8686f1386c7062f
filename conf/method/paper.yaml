defaults: [/settings/Paper@_here_]
