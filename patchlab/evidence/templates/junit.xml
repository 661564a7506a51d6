<?xml version="1.0" encoding="utf-8"?>
{% set counts = report.counts %}
<testsuite name="patchlab verify{{ ' (SAMPLE)' if report.sample else '' }}" tests="{{ report.tests | length + 1 }}" failures="{{ counts.regression + (report.verdict != 'verified') }}" errors="0" skipped="{{ counts.still_failing + counts.flaky + counts.not_runnable }}">
<testcase classname="patchlab" name="verdict">
{%- if report.verdict != "verified" %}<failure type="{{ report.verdict }}" message="{{ report.reason }}"/>{% endif -%}
</testcase>
{% for test in report.tests %}
<testcase classname="{{ test.class_ }}" name="{{ test.id }}">
{%- if test.class_ == "regression" %}<failure message="It passed before the patch, and is {{ test.after }} after it.">{{ test.message | plain }}</failure>
{%- elif test.class_ not in ("fail_to_pass", "preserved", "updated") %}<skipped message="Not counted: {{ test.before }} before, {{ test.after }} after."/>
{%- endif -%}
</testcase>
{% endfor %}
</testsuite>
