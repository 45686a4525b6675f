"""Results as JUnit XML: a suite for each entry, and a case for each rule."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sutro_check.judge.result import Result, Rule
from sutro_check.views import facts, sheets
from sutro_check.views.text import lines, printable

_TAGS = {"passed": None, "failed": "failure", "incomplete": "error"}


def render(results: Sequence[Result]) -> bytes:
    root = Element("testsuites")
    for result in results:
        name, rules = printable(result.folder), result.rules
        if result.needs_gpu_job:  # or the file would show only passes and skips
            rules = [*rules, Rule("verdict", "incomplete", facts.verdict(result))]
        suite = SubElement(root, "testsuite", name=name, tests=str(len(rules)))
        properties = SubElement(suite, "properties")
        for label, fact in sheets.of(result).labelled:
            SubElement(properties, "property", name=label, value=printable(fact))
        for rule in rules:
            case = SubElement(suite, "testcase", classname=name, name=rule.id)
            if tag := _TAGS.get(rule.outcome, "skipped"):
                text = lines(rule.message)
                SubElement(case, tag, message=f"{rule.outcome}: {text[0]}").text = "\n".join(text)
        for attribute, tag in (
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
