defaults: [/settings/Default@_here_]
