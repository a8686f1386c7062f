defaults: [/settings/Gaussian@_here_]
