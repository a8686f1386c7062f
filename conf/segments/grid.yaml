defaults: [/settings/Grid@_here_]
