defaults: [/settings/Plp@_here_]
