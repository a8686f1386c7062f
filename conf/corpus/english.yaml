layout: english
root: data/english
