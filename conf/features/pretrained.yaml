defaults: [/settings/Pretrained@_here_]
