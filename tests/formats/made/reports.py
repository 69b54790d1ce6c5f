"""Every kind of report, by name."""

from formats.made import costs, errors, heaps

REPORTS = {
    "callgrind": costs.callgrind,
    "cachegrind": costs.cachegrind,
    "xml": errors.xml,
    "text_log": errors.text_log,
    "massif": heaps.massif,
    "dhat": heaps.dhat,
}
