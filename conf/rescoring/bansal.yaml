defaults: [/settings/Bansal@_here_]
