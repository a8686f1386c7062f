defaults: [/settings/Cells@_here_]
