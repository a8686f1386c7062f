defaults: [/settings/Sweep@_here_]
