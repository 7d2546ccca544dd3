"""The benchmark's scenarios, shortened. They run on the engine's own clock, so the figures are exact."""

import pytest

from benchmarks.learning_scenarios import play


@pytest.mark.parametrize("attack, seconds",
                         [("udp", 3), ("changing", 16), ("pulses", 20), ("carpet", 3), ("bots", 2)])
def test_an_attack_is_stopped_with_no_numbers_typed(attack, seconds):
    figures = play(attack, 1, 60, seconds)
    assert figures["defence_after"] < 1
    assert figures["stopped"] > 0.995
    assert figures["lost"] < 0.001


def test_a_tenfold_rush_is_left_alone():
    figures = play("rush", 1, 60, 10)
    assert (figures["defences"], figures["challenges"], figures["lost"]) == (0, 0, 0)
