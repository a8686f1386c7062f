"""What a run needs of memory and disk, and how it keeps within what there is."""
