defaults: [/settings/Agreement@_here_]
