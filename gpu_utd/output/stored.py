from gpu_utd.output.folder import read_manifest
from gpu_utd.output.tables import from_text, read_glosses, read_recordings, read_terms

__all__ = ["from_text", "read_glosses", "read_manifest", "read_recordings", "read_terms"]
