"""`submission.toml`: what an entry is, and what it claims."""

import dataclasses
import itertools
import math
import tomllib
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, cast, get_args

import msgspec

from sutro_check.errors import InputError
from sutro_check.keywords import require_known
from sutro_check.tiers import TAPE_ORDER, Sampler, Tier, tier_named
from sutro_check.tracks import ENERGY

FILE_NAME = ENERGY.entry_file
MAX_BYTES = 1 << 20

Implementation: TypeAlias = Literal["reference", "grid", "gpu"]
IMPLEMENTATIONS: tuple[Implementation, ...] = ("reference", "grid", "gpu")
"""In order of precedence: the first that an entry has makes its frozen outputs."""

Level: TypeAlias = Literal["accuracy", "labels", "bits"]
LEVELS: tuple[Level, ...] = ("accuracy", "labels", "bits")
"""From the weakest claim to the strongest."""

_Name = Annotated[str, msgspec.Meta(max_length=200, pattern=r"\S")]
_Seed = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Manifest(msgspec.Struct, frozen=True):
    name: _Name
    tier_name: str = msgspec.field(name="tier")
    stated_target: int | float = msgspec.field(name="accuracy_target")
    contributors: Annotated[list[_Name], msgspec.Meta(max_length=200)] = []
    seeds: list[_Seed] = []
    sampler: str = "direct"
    tape_order: tuple[str, ...] = TAPE_ORDER
    pretrained: bool = False
    params: dict[str, Any] = {}
    parity: dict[str, str] = {}

    @property
    def tier(self) -> Tier:
        """The named tier, with this entry's sampler and tape order."""
        sampler, order = cast(Sampler, self.sampler), self.tape_order
        return dataclasses.replace(tier_named(self.tier_name), sampler=sampler, tape_order=order)

    @property
    def accuracy_target(self) -> int:
        return int(self.stated_target)

    def claim(self, implementation: Implementation) -> Level:
        return LEVELS[LEVELS.index(self.parity.get(implementation, "accuracy"))]


_KEYS = [field.encode_name for field in msgspec.structs.fields(Manifest)]


def parse(content: bytes) -> Manifest:
    """Check all but the number of seeds and their distinctness, which `check_seeds` does."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{FILE_NAME} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{FILE_NAME} is not UTF-8, as TOML must be: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{FILE_NAME} is not valid TOML: {error}") from None
    require_known(table, _KEYS, FILE_NAME)
    if isinstance(parity := table.get("parity"), dict):
        for key in parity.keys() & _KEYS:
            raise InputError(f"{FILE_NAME}: {_misplaced(key, 'parity')}")
        require_known(parity, IMPLEMENTATIONS, f"{FILE_NAME}: [parity]")
    try:
        manifest = msgspec.convert(table, Manifest)
        _check_values(manifest)
    except (msgspec.ValidationError, InputError) as error:
        raise InputError(f"{FILE_NAME}: {_explained(str(error), table)}") from None
    return manifest


def check_seeds(manifest: Manifest) -> None:
    tier, seeds = manifest.tier, manifest.seeds
    if not tier.seeded and seeds:
        raise InputError(f"{FILE_NAME}: the {tier.name} tier is one fixed split, so remove seeds")
    if tier.seeded and not seeds and "seeds" in manifest.params:
        raise InputError(f"{FILE_NAME}: {_misplaced('seeds', 'params')}")
    if tier.seeded and len(seeds) != tier.draws:
        raise InputError(
            f"{FILE_NAME}: seeds must list {tier.draws} seeds, one for each draw, not {len(seeds)}"
        )
    for seed, count in Counter(seeds).items():
        if count > 1:
            raise InputError(
                f"{FILE_NAME}: seeds must be distinct, and {seed} is there {count} times"
            )


def with_values(content: bytes, values: Mapping[str, object]) -> bytes:
    """Changes some top-level values in a valid manifest, and keeps its layout and comments."""
    import tomlkit  # only `new` needs it

    document = tomlkit.parse(content.decode("utf-8-sig"))
    for key, value in values.items():
        if key in document and document[key] != value:
            document[key] = value
    return tomlkit.dumps(document).encode(errors="replace")


def _check_values(manifest: Manifest) -> None:
    tier = manifest.tier
    if manifest.stated_target not in tier.targets:
        raise InputError(
            f"accuracy_target on the {tier.name} tier is one of "
            f"{', '.join(map(str, tier.targets))}, not {manifest.stated_target}"
        )
    if manifest.sampler not in get_args(Sampler):
        raise InputError(f'sampler is "direct" or "spawned", not {manifest.sampler!r:.80}')
    if sorted(manifest.tape_order) != sorted(TAPE_ORDER):
        raise InputError(f"tape_order must name each of {', '.join(TAPE_ORDER)} once")
    # A learner that takes `**params` would accept this, and be judged on the wrong draws.
    if manifest.params.get("sampler") == "spawned":
        raise InputError(_misplaced("sampler", "params"))
    others = [[*order] for order in itertools.permutations(TAPE_ORDER) if order != tier.tape_order]
    if manifest.params.get("tape_order") in others:
        raise InputError(_misplaced("tape_order", "params"))
    for implementation, level in manifest.parity.items():
        if level not in LEVELS:
            raise InputError(
                f"parity.{implementation} is one of {', '.join(LEVELS)}, not {level!r}"
            )
    check_params(manifest.params)


def check_params(params: Mapping[str, object]) -> None:
    for name, value in params.items():
        if not _is_plain(value):
            raise InputError(
                f"params.{name} must be text, true or false, a finite 64-bit number, "
                "or a list or table of those"
            )


def _is_plain(value: object) -> bool:
    """Whether the value survives being stored as JSON."""
    match value:
        case list():
            return all(map(_is_plain, value))
        case dict():
            return all(map(_is_plain, value.values()))
        case int():
            return -(2**63) <= value < 2**63
        case float():
            return math.isfinite(value)
    return isinstance(value, str)


def _explained(problem: str, table: dict[str, Any]) -> str:
    """Rewords a validation error, and points out a top-level key that is under `[params]`.

    A key typed at the end of a TOML file lands in the last table, which is easy to overlook.
    """
    problem = problem.replace("`$.", "`").replace("Expected `array`", "Expected a [list]")
    for key in _KEYS:
        if f"field `{key}`" in problem and isinstance(p := table.get("params"), dict) and key in p:
            return _misplaced(key, "params")
    return problem


def _misplaced(key: str, section: str) -> str:
    return f"{key} is under [{section}]: move it above the first [table]"
