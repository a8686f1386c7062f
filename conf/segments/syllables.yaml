defaults: [/settings/Syllables@_here_]
