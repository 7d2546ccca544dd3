"""These tests run the programs on files, and need neither root nor a network."""

import json
import subprocess

import pytest

from lab import BUILD


@pytest.fixture
def run(tmp_path):
    """run(program, *arguments) runs in the test's own directory, and insists on the exit `status`."""
    def run(program, *arguments, status=0):
        result = subprocess.run([BUILD / program, *map(str, arguments)], cwd=tmp_path, capture_output=True,
                                text=True, timeout=60)
        assert result.returncode == status, result.stderr
        return result
    return run


@pytest.fixture
def configure(tmp_path):
    """Writes seawall.toml, with one service below `settings`."""
    def configure(settings="", address="198.18.0.2", service=""):
        (tmp_path / "seawall.toml").write_text(
            f'{settings}\n[[service]]\nname = "www"\naddresses = ["{address}"]\n{service}\n')
    configure()
    return configure


@pytest.fixture
def replay(run, configure):
    def replay(capture, *options):
        return json.loads(run("seawalld", "replay", "-c", "seawall.toml", capture, "--json", *options).stdout)
    return replay


@pytest.fixture
def generate(run, tmp_path):
    def generate(profile, *options, target="198.18.0.2"):
        run("seawall-gen", profile, "--target", target, "--pcap", "load.pcap", *options)
        return tmp_path / "load.pcap"
    return generate
