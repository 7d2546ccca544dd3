"""Real hosts around Seawall, in network namespaces that are linked to nothing else.

    client c0 ── a0 appliance a1 ── o0 origin

    with Lab() as lab:
        nginx = lab.start_nginx()
        daemon = lab.start_daemon('[limits]\\nrequests = { client = "10/s" }')
        assert lab.new_client().curl("/").status == 200
"""

from .addresses import ORIGIN, ORIGIN_V4, ORIGIN_V6
from .client import Client, Connection, Response
from .daemon import Daemon
from .host import Host
from .load import Load
from .network import Lab, why_unavailable
from .nginx import Nginx
from .system import BUILD, ROOT, LabError, sleep_until, wait_until

__all__ = [
    "BUILD", "ORIGIN", "ORIGIN_V4", "ORIGIN_V6", "ROOT", "Client", "Connection", "Daemon", "Host", "Lab",
    "LabError", "Load", "Nginx", "Response", "sleep_until", "wait_until", "why_unavailable",
]
