defaults: [/settings/NONE@_here_]
