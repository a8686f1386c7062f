defaults: [/settings/Faiss@_here_]
