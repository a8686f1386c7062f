"""What ties a saved review to the terms that it is about."""

import hashlib

from gpu_utd.output.cells import texts_of
from gpu_utd.output.tables import fragment_columns
from gpu_utd.records import Terms

REVIEW = "review"  # the table's name, less its extension
REVIEW_COLUMNS = ("run", "term", "transcription", "rejected")  # `rejected` counts a term's occurrences from 1


def run_name(terms: Terms) -> str:
    """A name for these terms, the same before and after terms.tsv. No spreadsheet takes it for a number or a date."""
    columns = [texts_of(terms.label, str), *fragment_columns(terms.fragments).values()]
    text = "\n".join("\t".join(column) for column in columns)
    return "run-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]
