"""Alone in its file, so that its minute passes while the other files run."""

from collections import Counter

import pytest

from lab import Load


@pytest.mark.waits
def test_a_minute_at_20_percent_over_the_limit_earns_no_ban(lab, nginx, start_daemon, client):
    start_daemon('[limits]\nrequests = { client = "10/s" }')
    with Load(client, 12, 61) as office:
        office.wait()

    assert set(office.outcomes()) == {200, 429}
    assert 600 <= office.outcomes()[200] <= 620  # A request that is sent late may fall into the next window.
    assert office.outcomes(since=office.end - 2)[200] >= 10
    assert Counter(request.status for request in nginx.requests()) == {200: office.outcomes()[200]}
