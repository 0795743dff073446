"""The exception for invalid user input, and the formatting of its messages."""

from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher, get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

_MAX_VALIDATION_ERRORS = 3
_UNKNOWN_KEY_ERROR_TYPES = ("extra_forbidden", "unexpected_keyword_argument")
_MIN_SIMILARITY = 0.7
_MIN_SIMILARITY_ACROSS_PARENTS = 0.8  # Stricter, or `backbone.taps` would suggest `task`.


class InputError(Exception):
    """A config value or an input file is invalid.

    The message names the key or file and the remedy. The command line prints it without a traceback.
    """


def format_truncated_list(items: Sequence[object], max_count: int = 10, separator: str = ", ") -> str:
    """Join the first `max_count` items, followed by the number of omitted ones."""
    parts = [str(item) for item in items[:max_count]]
    if len(items) > max_count:
        parts.append(f"and {len(items) - max_count} more")
    return separator.join(parts)


def format_value_suggestion(key: str, value: str, known_values: Iterable[str]) -> str:
    """Return " Did you mean KEY=VALUE?" for the known value most similar to `value`, or "" if none is similar."""
    matches = get_close_matches(value, list(known_values), n=1, cutoff=_MIN_SIMILARITY)
    return f" Did you mean {key}={matches[0]}?" if matches else ""


def format_unknown_key_error(key: str, known_keys: Collection[str] = ()) -> str:
    """Report that the dotted `key` does not exist, and suggest the most similar of `known_keys`."""
    similar_key = find_similar_key(key, known_keys)
    remedy = f"Did you mean {similar_key}?" if similar_key else "Remove it; --help lists the keys."
    return f"{key} is not a setting of this command with the selected options. {remedy}"


def find_similar_key(key: str, known_keys: Collection[str]) -> str | None:
    """Return the known dotted key that `key` most likely stands for, or None if none is similar.

    The last components are compared, since a common prefix such as `trainer.` would dominate the similarity.
    """
    parent, _, name = key.rpartition(".")
    ranks = {}
    for candidate in known_keys:
        candidate_parent, _, candidate_name = candidate.rpartition(".")
        similarity = SequenceMatcher(None, name, candidate_name).ratio()
        if not parent:  # The dot itself may be mistyped: `trainer_devices`.
            similarity = max(similarity, SequenceMatcher(None, key, candidate).ratio())
        has_same_parent = candidate_parent == parent
        min_similarity = _MIN_SIMILARITY if has_same_parent else _MIN_SIMILARITY_ACROSS_PARENTS
        is_suffix = name.endswith(f"_{candidate_name}")  # `max_epochs`, `num_workers`
        if candidate != key and (similarity >= min_similarity or is_suffix):
            ranks[candidate] = (similarity, has_same_parent, -candidate.count("."))
    return max(ranks, key=ranks.__getitem__, default=None)


def format_validation_error(error: "ValidationError", group: str = "", config_keys: Collection[str] = ()) -> str:
    """Return one line per invalid key, spelled as on the command line.

    Args:
        error: The error that pydantic raised.
        group: The prefix of every key, if only that config group was validated.
        config_keys: The dotted keys of the validated config, from which to suggest a replacement for an unknown one.
    """
    errors = [(_get_dotted_key(details, group), details) for details in error.errors()]
    unknown_keys = {key for key, details in errors if details["type"] in _UNKNOWN_KEY_ERROR_TYPES}
    unknown_prefixes = tuple(f"{key}." for key in unknown_keys)
    known_keys = [key for key in config_keys if not f"{key}.".startswith(unknown_prefixes)]
    lines = []
    for key, details in errors:
        if key in unknown_keys:
            lines.append(format_unknown_key_error(key, known_keys))
        elif details["type"].startswith("missing"):
            lines.append(f"{key} is missing.")
        else:
            reason = details["msg"].replace("Input", "it", 1).removeprefix("Value error, ")
            lines.append(f"{key}={details['input']}: {reason}.")
    return format_truncated_list(lines, _MAX_VALIDATION_ERRORS, "\n")


def _get_dotted_key(details: "ErrorDetails", group: str) -> str:
    location = details["loc"]
    if location[:1] == ("data",):
        location = location[::2]  # Pydantic inserts the union's discriminator value after `data`.
    return ".".join(part for part in (group, *location) if part and isinstance(part, str))
