import re

from mailfilter.admin.pieces import shipped
from mailfilter.config.loading import load_config, parse_config
from tests.support import reference

EXAMPLE = shipped() / "config/mailfilter.toml"


def test_the_reference_is_current():
    current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    assert current, "run: python -m tests.support.reference"


def test_the_example_loads_as_it_is_and_with_everything_uncommented():
    assert load_config(EXAMPLE).lmtp.next_hop is None
    text = re.sub(r"(?m)^#(?! \S)", "", EXAMPLE.read_text())
    config = parse_config(text, EXAMPLE)
    assert all([config.lmtp.next_hop, config.smtp, config.milter, config.metrics])
    assert len(config.user["ann@example.org"].sorting.rules) == 2
