"""The model is a probability distribution, meets its constraints, and is the nearest that does."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from mailfilter.classifiers.maxent_words import single_words
from mailfilter.dbacl.settings import Features
from mailfilter.dbacl.words import cut
from mailfilter.features.tokens import PADDING, spans
from mailfilter.learners import maxent
from mailfilter.learners.maxent_counts import Total, distinct, messages, observed, tally
from mailfilter.learners.maxent_digrams import MEASURES, Words, estimate, log_probabilities

LETTERS = b"abcdefghijklmnopqrstuvwxyz"
VOCABULARY = "the cat dog sat on mat ran to a big red house and then slept"
DISCOUNTS = 0.75, 0.84375, 0.875
WORD, PAIR = "(^| )([a-z]+)||2", "([a-z]+) ([a-z]+)"


def text(lines=60):
    chance = random.Random(5)
    words = VOCABULARY.split()
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return "\n".join(
        " ".join(chance.choices(words, weights, k=chance.randint(1, 7))) for _ in range(lines)
    ).encode()


def events_of(sequences):
    """An event for each tuple of a word and its history, nearest first."""
    strings = [sequence[0] for sequence in sequences]
    histories = []
    for depth in range(1, max(map(len, sequences))):
        histories.append(np.full(len(sequences), -1))
        for at, sequence in enumerate(sequences):
            if depth < len(sequence):
                histories[-1][at] = len(strings)
                strings.append(sequence[depth])
    buffer = np.frombuffer(b"\0" + b"\0".join(strings) + PADDING, np.uint8)
    found = single_words(Words(buffer, *spans(buffer)))
    return found._replace(size=len(sequences), histories=histories)


def sequences_of(events):
    words = events.words.spelled()
    return [
        (words[at], *(words[each[at]] for each in events.histories if each[at] >= 0))
        for at in range(events.size)
    ]


def probabilities(model, words, history):
    return np.exp2(-maxent.surprises([model], events_of([(w, *history) for w in words]))[0])


def fitted(events, **options):
    counted = tally(events)
    return maxent.fit(counted, estimate(counted.words, LETTERS, "dirichlet"), **options)


def observed_and_expected(model, sequences):
    """By feature. Expectations are summed the slow way, over every event and every word."""
    seen = Counter(each[:end] for each in sequences for end in range(1, len(each) + 1))
    words = sorted({each[0] for each in sequences})
    expected = Counter()
    for history, times in Counter(each[1:] for each in sequences).items():
        for word, chance in zip(words, probabilities(model, words, history), strict=True):
            for end in range(len(history) + 1):
                expected[word, *history[:end]] += times * chance
    return seen, expected


def in_model(model, seen, share=0.75):
    """The features that have a weight: all the words, and at least a `share` of the others."""
    kept = {}
    for feature, count in seen.items():
        events = events_of([feature])
        own = [events.ids[:1], *(ids for _, ids, _ in events.steps())][-1]
        if own[0] in model.weights[len(feature) - 1].ids:
            kept[feature] = count
        else:
            assert len(feature) > 1
    assert len(kept) >= share * len(seen)
    return kept


FEATURES = [
    Features(),
    Features(order=2),
    Features(order=3),
    Features(order=2, multinomial=True),
    Features(regexes=(PAIR,)),
    Features(regexes=(WORD, PAIR)),
    Features(regexes=(WORD, PAIR, "([a-z]+) [a-z]+ ([a-z]+) ([a-z]+)")),
]


@pytest.mark.parametrize("features", FEATURES)
def test_expected_counts_are_the_observed_less_the_discount(features):
    events = cut([text()], features).events
    model = fitted(events)
    seen, expected = observed_and_expected(model, sequences_of(events))
    for feature, count in in_model(model, seen).items():
        discount = DISCOUNTS[len(feature) - 1]
        assert expected[feature] == pytest.approx(count - discount, rel=1e-4), feature


@pytest.mark.parametrize("features", FEATURES)
def test_without_a_discount_expected_counts_are_the_observed(features):
    events = cut([text()], features).events
    model = fitted(events, discount=1e-4)
    seen, expected = observed_and_expected(model, sequences_of(events))
    seen = in_model(model, seen)
    assert {feature: expected[feature] for feature in seen} == pytest.approx(seen, rel=1e-3)


@pytest.mark.parametrize("options", [{"limit": 20}, {"above": 2}])
def test_the_features_that_are_kept_still_meet_their_constraints(options):
    events = cut([text()], Features(order=2)).events
    model = fitted(events, **options)
    seen, expected = observed_and_expected(model, sequences_of(events))
    met = [f for f, n in seen.items() if abs(n - DISCOUNTS[len(f) - 1] - expected[f]) < 1e-3]
    assert len(met) == options.get("limit", sum(count > 2 for count in seen.values()))
    assert len(met) == sum(len(table.ids) for table in model.weights)
    assert min(seen[f] for f in met) >= max(n for f, n in seen.items() if f not in met)


def two_letter_reference():
    """Words of a and b that end so soon that nearly all of them can be listed."""
    table = np.zeros((256, 256))
    table[0, [97, 98]] = 0.6, 0.4
    table[97, [0, 97, 98]] = 0.8, 0.05, 0.15
    table[98, [0, 97, 98]] = 0.75, 0.2, 0.05
    with np.errstate(divide="ignore"):
        return np.log2(table).astype(np.float32)


ALL_WORDS = [bytes(word) for size in range(1, 9) for word in product(b"ab", repeat=size)]
SOME_WORDS = st.sampled_from(["a", "b", "ab", "ba", "aab"])


@given(st.lists(st.lists(SOME_WORDS, min_size=1, max_size=8), min_size=1, max_size=6))
def test_probabilities_sum_to_one_after_any_history(lines):
    events = cut(["\n".join(map(" ".join, lines)).encode()], Features(order=3)).events
    model = maxent.fit(tally(events), two_letter_reference())
    for history in (), (b"a",), (b"bbb",), (b"b", b"a"), (b"ab", b"bbb"):
        assert probabilities(model, ALL_WORDS, history).sum() == pytest.approx(1, abs=1e-3)


@given(st.lists(st.lists(SOME_WORDS, min_size=1, max_size=20), min_size=1, max_size=6))
def test_the_constraints_are_met_whatever_the_text(lines):
    events = cut(["\n".join(map(" ".join, lines)).encode()], Features(order=3)).events
    model = fitted(events)
    seen, expected = observed_and_expected(model, sequences_of(events))
    for feature, count in in_model(model, seen, 0).items():
        assert expected[feature] == pytest.approx(count - DISCOUNTS[len(feature) - 1], rel=1e-3)


def test_a_general_optimiser_finds_the_same_model():
    events = cut([b"a b a ab\nb b a\nab a b\na\nba a b ab"], Features(order=2)).events
    model = maxent.fit(tally(events), two_letter_reference())
    sequences = sequences_of(events)
    seen = Counter(each[:end] for each in sequences for end in range(1, len(each) + 1))
    seen = in_model(model, seen)
    targets = np.array([n - DISCOUNTS[len(feature) - 1] for feature, n in seen.items()])
    histories = Counter(each[1:] for each in sequences)
    times = np.array(list(histories.values()))
    fires = np.array(
        [[[(w, *h)[: len(f)] == f for f in seen] for w in ALL_WORDS] for h in histories], float
    )
    reference = probabilities(maxent.reference_only(two_letter_reference()), ALL_WORDS, ())

    def dual(weights):
        mass = reference * np.exp(fires @ weights)
        shares = mass / mass.sum(axis=1, keepdims=True)
        slope = np.einsum("h,hw,hwf->f", times, shares, fires) - targets
        return times @ np.log(mass.sum(axis=1)) - weights @ targets, slope

    best = minimize(dual, np.zeros(len(seen)), jac=True, options={"gtol": 1e-8}).x
    for history, mass in zip(histories, reference * np.exp(fires @ best), strict=True):
        assert probabilities(model, ALL_WORDS, history) == pytest.approx(
            mass / mass.sum(), rel=1e-3
        )


@pytest.mark.parametrize("measure", MEASURES)
def test_the_reference_sums_to_one_over_all_words(measure):
    words = tally(cut([text()], Features()).events).words
    table = np.exp2(estimate(words, LETTERS, measure).astype(float))
    # From each letter, the chance that the word ends sooner or later.
    ends = np.linalg.solve(np.eye(255) - table[1:, 1:], table[1:, 0])
    assert table[0, 0] == 0
    assert table[0, 1:] @ ends == pytest.approx(1, abs=1e-4)
    assert (table.ravel()[1:] > 0).all()


def test_unknown_words_are_predicted_from_letter_pairs():
    model = fitted(cut([text()], Features()).events)
    words = [b"mouse", b"esuom"]
    likely, unlikely = probabilities(model, words, ())
    references = log_probabilities([model.digrams], events_of([(w,) for w in words]).words)[0]
    assert likely > 10 * unlikely
    assert np.log2(likely / unlikely) == pytest.approx(references[0] - references[1])


def test_messages_weigh_the_same_and_shared_words_weigh_more():
    events, bounds = cut([b"tea tea tea cake", b"tea jam"], Features())
    counted = tally(events, messages(bounds))
    weights = dict(zip(counted.words.spelled(), observed(counted.counts), strict=True))
    assert weights == pytest.approx(
        {b"tea": (3 / 4 + 1 / 2) * 2**1.5, b"cake": 1 / 4, b"jam": 1 / 2}
    )


def test_counting_in_parts_gives_the_same_model():
    total, features = Total(), Features(order=3)
    for line in text().split(b"\n"):
        total.add(tally(cut([line], features).events))
    events = cut([text()], features).events
    whole = fitted(events)
    parts = maxent.fit(total.sum(), whole.digrams)
    first, second = maxent.surprises([whole, parts], events)
    assert first == pytest.approx(second, abs=1e-4)


@given(st.lists(st.integers(0, 40) | st.integers(0, 2**64 - 1)))
def test_distinct_agrees_with_a_set(numbers):
    ids = np.array(numbers, np.uint64)
    chosen, which = distinct(ids)
    assert sorted(ids[chosen].tolist()) == sorted(set(numbers))
    assert ids[chosen][which].tolist() == numbers
