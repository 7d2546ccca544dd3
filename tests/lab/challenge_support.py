"""What the tests of the challenge share."""

from lab.challenge import answer_to


def with_certificate(nginx, service=""):
    """A [[service]] that has the origin's certificate, and these further keys."""
    return f'[[service]]\ncertificate = "{nginx.certificate}"\nkey = "{nginx.key}"\n{service}\n'


def solve(client, path="/", *options, tls=False):
    """Passes the challenge by curl, and returns the pass cookie."""
    answer = answer_to(client.curl(path, *options, tls=tls))
    reply = client.curl(path, "--cookie", answer, *options, tls=tls)
    assert reply.status == 307
    return reply.headers["Set-Cookie"].partition(";")[0]
