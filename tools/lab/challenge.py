"""What the challenge's page does in a browser."""

import hashlib
import itertools
import re

from .client import Response


def is_challenge(response: Response) -> bool:
    return response.status == 403 and "Seawall-Challenge" in response.headers


def answer_to(page: Response) -> str:
    """The cookie that the page's script would set."""
    [(challenge, difficulty)] = re.findall(r'data-challenge="(\w+)" data-difficulty="(\d+)"', page.text)
    answers = (f"{challenge}.{nonce}" for nonce in itertools.count())
    return "seawall_answer=" + next(
        answer for answer in answers
        if int.from_bytes(hashlib.sha256(answer.encode()).digest()) >> (256 - int(difficulty)) == 0)
