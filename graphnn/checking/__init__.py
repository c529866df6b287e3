"""Hand-derived derivatives: whether they hold, and why not."""

from graphnn.checking.checker import check
from graphnn.checking.report import Diagnosis, Finding, Report

__all__ = ["Diagnosis", "Finding", "Report", "check"]
