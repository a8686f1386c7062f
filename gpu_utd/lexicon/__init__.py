"""All the speech cut into words, those words clustered into terms, and the terms' glosses."""
