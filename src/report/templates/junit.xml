<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
{%- for suite in suites %}
<testsuite name="{{ suite.name }}" tests="{{ suite.cases.len() }}" failures="{{ suite.count(Ending::Failure) }}" errors="{{ suite.count(Ending::Error) }}" skipped="{{ suite.count(Ending::Skipped) }}" time="{{ "{:.3}"|format(suite.seconds) }}">
{%- for case in suite.cases %}
<testcase classname="{{ suite.class() }}" name="{{ case.name }}">{% if let Some((ending, message)) = case.result %}<{{ ending }} message="{{ message }}">{{ message }}</{{ ending }}>{% endif %}</testcase>
{%- endfor %}
<system-out>{{ suite.output }}</system-out>
</testsuite>
{%- endfor %}
</testsuites>
