"""Pages to listen to, which open from disk: a run's report.html, and the answer to a query."""

from gpu_utd.output.report.clips import taped
from gpu_utd.output.report.listening import write_listening_page
from gpu_utd.output.report.run import REPORT, write_report

__all__ = ["REPORT", "taped", "write_listening_page", "write_report"]
