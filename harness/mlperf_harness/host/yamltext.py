"""Write YAML that `read_yaml` reads back as it was."""

import re
from collections.abc import Mapping

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Text such as `1e-3` is a number in YAML 1.2, which PyYAML does not know."""
        needs_quotes = re.fullmatch(r"[-+.0-9eE_]+", text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(comment: str, document: Mapping[str, object]) -> str:
    heading = "".join(f"# {line}\n" for line in comment.splitlines())
    return heading + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
