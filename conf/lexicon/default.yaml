defaults: [/settings/Lexicon@_here_]
