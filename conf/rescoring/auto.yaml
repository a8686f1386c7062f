defaults: [/settings/Auto@_here_]
