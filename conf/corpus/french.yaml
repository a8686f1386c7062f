layout: french
root: data/french
