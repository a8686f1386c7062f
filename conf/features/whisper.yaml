defaults: [/settings/Whisper@_here_]
