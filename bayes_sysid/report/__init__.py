"""A posterior as a page and as a picture."""

from bayes_sysid.report.page import write_report
