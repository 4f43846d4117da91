"""Small made-up corpora, in which each topic has words of its own among common ones."""

import random
from email.utils import formatdate

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.message.document import Document

START = 1_600_000_000
DAY = 86_400


def prose(topic, number, length=30):
    chance = random.Random(f"{topic}{number}")
    stem = "".join(filter(str.isalnum, topic)).lower()
    return " ".join(
        (stem if chance.random() < 0.5 else "common") + chance.choice("abcdefghijklmnopqrst")
        for _ in range(length)
    )


def mail(topic, number, time=START, subject=None):
    return (
        f"Received: from a.example by b.example; {formatdate(time)}\n"
        f"From: someone{number % 7}@example.org\n"
        f"Message-ID: <{number}@example.org>\n"
        f"Subject: {subject or prose(topic, -number, 3)}\n\n{prose(topic, number)}\n"
    ).encode()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def write_mail(root, folders, size, per_day=10):
    """`size` messages that go to each of `folders` in turn."""
    for number in range(size):
        folder = folders[number % len(folders)]
        time = START + number * DAY // per_day
        write(root / folder / f"{number:04}.eml", mail(folder, number, time))
    return root


def batch_of(texts, recipe=None, subject=b""):
    documents = [Document(text.encode(), subject) for text in texts]
    return Batch((recipe or Recipe()).count(documents), documents)


def examples_of(texts, labels, classes="ab", recipe=None, subject=b""):
    batch = batch_of(texts, recipe, subject)
    return Examples(batch, np.array(labels), np.ones(len(labels), np.float32), list(classes))
