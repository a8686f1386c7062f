defaults: [/settings/Rnn@_here_]
