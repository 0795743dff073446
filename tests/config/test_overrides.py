"""Quoting of command-line values for Hydra's override grammar."""

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from lowlevel_seg.config.overrides import quote_override


def parse_quoted_value(argument):
    return OverridesParser.create().parse_override(quote_override(argument, is_sweep=False)).value()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[fond,chaussée]", ["fond", "chaussée"]),
        ("[道路, voie ferrée ,'a,é',3]", ["道路", "voie ferrée", "a,é", 3]),
        ("[piéton,l'été]", ["piéton", "l'été"]),
        ("{name: é, size: 3}", {"name": "é", "size": 3}),
        ("été", "été"),
    ],
)
def test_quote_override_preserves_non_ascii_values(value, expected):
    assert parse_quoted_value(f"key={value}") == expected


@pytest.mark.parametrize(
    ("value", "expected"), [("my run (1),a=b", "my run (1),a=b"), ("[a b, c=d]", ["a b", "c=d"]), ("null", None)]
)
def test_quote_override_preserves_punctuation_in_paths(value, expected):
    assert parse_quoted_value(f"model={value}") == expected
