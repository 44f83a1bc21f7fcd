"""`extends`: a kernel's table laid over those of its parents."""

from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.manifest.matrix import is_shorthand
from vkiln.runtime.errors import suggest

MAX_DEPTH = 32
NOT_INHERITED = ("abstract", "extends")


def inherit(root: Field) -> dict[str, Field]:
    """Every table of a manifest, with what it inherits. Each key still knows where it was written."""
    done: dict[str, Field] = {}

    def resolve(name: str, children: list[str]) -> Field:
        if name not in done:
            table, extends = root.get(name), root.get(name).get("extends", [])
            named = extends.elements() if isinstance(extends.value, list) else [extends]
            parents = [look_up(field, [*children, name]) for field in named]
            parts: dict[str, Field] = {}
            for key, field in (item for each in [*parents, table] for item in each.items()):
                if key not in NOT_INHERITED:
                    parts[key] = _merge(parts[key], field) if key in parts and key != "when" else field
            if "when" in table.value:
                parts["when"] = with_borrowed_rules(table.get("when"), [*children, name])
            done[name] = table.made_of(parts)
        return done[name]

    def look_up(field: Field, chain: list[str]) -> Field:
        if (name := field.of(str)) not in root.value:
            raise field.error(f"this file has no table {name!r}.{suggest(name, root.value)}")
        if name in chain:
            raise field.error(f"these refer to each other: {' -> '.join([*chain, name])}.")
        if len(chain) > MAX_DEPTH:
            raise field.error(f"`extends` is over the limit of {MAX_DEPTH} levels.")
        return resolve(name, chain)

    def with_borrowed_rules(when: Field, chain: list[str]) -> Field:
        """The rules as a table, by where each was written. A table's name stands for that table's rules."""
        rules: dict[str, Field] = {}
        for item in when.elements():
            is_name = isinstance(item.value, str)
            for key, rule in look_up(item, chain).get("when", {}).items() if is_name else [(item.key, item)]:
                rules.pop(key, None)  # a rule that is listed twice takes effect at its last place
                rules[key] = rule
        return when.made_of(rules)

    return {name: resolve(name, []) for name in root.value}


def _merge(under: Field, over: Field) -> Field:
    """Tables merge, and anything else is replaced. A range or a list of names counts as a list."""
    if not all(isinstance(each.value, dict) and not is_shorthand(each) for each in (under, over)):
        return over
    parts = dict(under.items())
    return over.made_of(parts | {k: _merge(parts[k], f) if k in parts else f for k, f in over.items()})
