"""Seawall's rates beside those of its peers, each per second of one core's time."""
