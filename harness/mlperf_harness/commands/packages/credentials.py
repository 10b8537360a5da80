"""Find credentials by their known formats. Nothing is judged by its entropy, or tried against a server."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from detect_secrets.plugins import (
    aws,
    azure_storage_key,
    discord,
    github_token,
    gitlab_token,
    jwt,
    mailchimp,
    openai,
    private_key,
    pypi_token,
    sendgrid,
    slack,
    square_oauth,
    stripe,
    telegram_token,
)
from detect_secrets.plugins.base import RegexBasedDetector

from mlperf_harness.commands.packages.search import Hit, any_of, search
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.host.addresses import TOKEN_PARAMETER
from mlperf_harness.host.console import progress, say
from mlperf_harness.results.bag import Content

if TYPE_CHECKING:
    from mlperf_harness.commands.packages.search import Pattern

_MOST_FINDINGS, _SHOWN_FINDINGS, _SHOWN_PLACES = 1000, 20, 10


@dataclass(frozen=True)
class _Format:
    kind: str
    pattern: str
    """Both RE2 and `re` read it. If only a part of a match is the secret, the group `secret` holds that."""
    is_real: Callable[[str], object] = lambda secret: True


def _from_library(
    detector: type[RegexBasedDetector],
    template: str = "{}",
    is_real: Callable[[str], object] = lambda secret: True,
) -> Iterator[_Format]:
    for known in detector().denylist:
        # RE2 can neither look ahead nor count past 1,000.
        pattern = re.sub(r"(?<=,)\d{4,}(?=})", "", known.pattern.replace(r"(?!\w)", ""))
        group = f"(?i:{pattern})" if known.flags & re.IGNORECASE else f"(?:{pattern})"
        yield _Format(detector().secret_type, template.replace("{}", group), is_real)


def _has_digit(secret: str) -> bool:
    return any(map(str.isdigit, secret))


def _is_key(value: str) -> bool:
    """A value with no digit is more likely a variable, and one that starts like a path or an option is that."""
    return _has_digit(value) and not re.match(r"--|/[a-z]+/", value)


def _is_default(value: str) -> bool:
    """After a name and a comma, words joined by underscores are the next name of a list."""
    return _is_key(value) and not re.fullmatch(r"(?i)[a-z]+\d*(_([a-z]+\d*|\d+))+", value)


def _is_aws_key(secret: str) -> bool:
    """A longer word, or one with no digit, is more likely base64 or a sequence of DNA or of a protein."""
    return not secret.isalnum() or (len(secret) == 20 and (_has_digit(secret) or secret.startswith("AKIA")))


def _is_password(secret: str) -> bool:
    """Code and manuals write a variable or the bare word where a password would stand."""
    return not re.fullmatch(r"(?i)[$%{<].*|[*.]+|pass(word|wd)?|pwd|token", secret)


_PLACEHOLDER = re.compile(
    r"(?i:x{8}|^(?:[a-z]+[_-])*your[_-][a-z_-]+\d*$)|[_-]0{16,}$|\wEXAMPLE(?:KEY)?\W*$",
)
"""What manuals write in a token's place: `hf_xxxxxxxx`, `YOUR_KEY_1`, and AWS's keys that end in EXAMPLE."""

_NAME = (
    r"(?:(?i:(?:api|secret|secret[_-]access|kaggle|wandb)[_-]?key|(?:api|access|auth)[_-]?token"
    r"|client[_-]secret|password)|_TOKEN|_SECRET)"
)
_QUOTE = r"""(?:\\?["'])"""  # a notebook has a backslash before it
_ARGUMENT = rf"""(?:\w+ ?= ?)?(?:{_QUOTE}[^"'\n]*["']|\w+)"""
_GIVEN = "|".join(
    [
        ":-",  # ${KEY:-V}
        rf"{_QUOTE}?\]?[ \t]*[:?]?[=:][ \t]*{_QUOTE}?",  # key = V, "key": "V", environ["KEY"] = "V"
        rf"(?: ?: ?[\w.\[\] |]+)? ?= ?(?:[\w.]*\(\s*(?:default=)?)?{_QUOTE}",  # key: str = "V", key = Secret("V")
        rf"{_QUOTE}\) or\s*{_QUOTE}",  # getenv("KEY") or "V"
        rf"{_QUOTE},(?:\s*{_ARGUMENT},){{0,6}}\s*default ?= ?{_QUOTE}",  # add_argument("--key", default="V")
        rf"{_QUOTE}?[:,]?[\s{{]+(?:desc: null\s+)?{_QUOTE}?value{_QUOTE}?: *{_QUOTE}?",  # key: {value: V}
    ]
)
"""What stands between a name and the value that it is given."""
_VALUE = r"(?P<secret>[\w+/-]{16,})"
_FORMATS = (
    *_from_library(aws.AWSKeyDetector, r"\b{}\w*", _is_aws_key),
    *_from_library(azure_storage_key.AzureStorageKeyDetector),
    *_from_library(discord.DiscordBotTokenDetector, r"\b{}"),
    *_from_library(github_token.GitHubTokenDetector),
    *_from_library(gitlab_token.GitLabTokenDetector),
    *_from_library(jwt.JwtTokenDetector, is_real=jwt.JwtTokenDetector.is_formally_valid),
    *_from_library(mailchimp.MailchimpDetector, r"\b{}\b"),
    *_from_library(openai.OpenAIDetector),
    # The start of the key's body tells one key from another.
    *_from_library(private_key.PrivateKeyDetector, r"{}-*[A-Za-z0-9+/=\s\\]{0,300}"),
    *_from_library(pypi_token.PypiTokenDetector),
    *_from_library(sendgrid.SendGridDetector),
    *_from_library(slack.SlackDetector),
    *_from_library(square_oauth.SquareOAuthDetector),
    *_from_library(stripe.StripeDetector),
    *_from_library(telegram_token.TelegramBotTokenDetector, r"\b{}\b"),
    # What the library lacks, and people who train models use.
    _Format("Hugging Face Token", r"(?:hf|api_org)_[A-Za-z0-9]{34,}"),
    _Format("GitHub Token", r"github_pat_\w{82}"),
    _Format("Anthropic or OpenAI Token", r"sk-(?:ant|proj|svcacct|admin)-[\w-]{40,}"),
    _Format("Google API Key", r"\bAIza[\w-]{35}"),
    _Format("npm Token", r"\bnpm_[A-Za-z0-9]{36}\b"),
    _Format("Weights & Biases Key", r"wandb_v1_\w{40,}"),
    _Format("Weights & Biases Key", r"""wandb(?:\.login\((?:key=)?["']| login )(?P<secret>[0-9a-f]{40})"""),
    _Format("Kaggle Key", r'"username": ?"[\w.-]+",\s*"key": ?"(?P<secret>[0-9a-f]{32})"'),
    _Format("Docker Login", r'"auth": ?"(?P<secret>[A-Za-z0-9+/]{12,}=*)"'),
    _Format("netrc Password", r"machine [\w.:-]+\s+login \S+\s+password (?P<secret>[!-~]+)", _is_password),
    _Format("Bearer Token", r"Bearer (?P<secret>[\w.~+/=-]{20,})", _has_digit),
    _Format("Named Key", rf"{_NAME}(?:{_GIVEN}){_VALUE}", _is_key),
    _Format("Named Key", rf"{_NAME}{_QUOTE},\s*{_QUOTE}{_VALUE}", _is_default),  # getenv("KEY", "V")
    _Format(
        "Named Key",
        rf"(?:(?:--|ENV |setenv )(?:\w+[_-]){{0,3}}[A-Z]*{_NAME}|--token)(?:[ \t=]+|\s*\\\s+){_QUOTE}?{_VALUE}",
        _is_key,
    ),
    _Format(
        "Password in an Address", r"[a-z]{2}://[\w.%+${}-]*:(?P<secret>[!#-&(-.0-?A-~]+)@[\w\[]", _is_password
    ),
    _Format(
        "Token in an Address",
        rf"https?://[!#-&(-;=?-~]*?{TOKEN_PARAMETER}(?P<secret>[\w.~+/-][\w.~+/%-]{{2,}})",
    ),
)


@dataclass
class _Finding:
    """One secret, wherever it occurs."""

    kind: str
    places: dict[str, None] = field(default_factory=dict)


def refuse_credentials(files: Sequence[tuple[str, Content]], accepted: Collection[str]) -> None:
    """Raise CheckError if a file or its name holds a credential that is not among `accepted`."""
    findings = _findings(files)
    refused = {name: found for name, found in findings.items() if name not in accepted}
    if refused:
        lines = [_line(name, found) for name, found in list(refused.items())[:_SHOWN_FINDINGS]]
        lines += ["... and more."] if len(refused) > _SHOWN_FINDINGS else []
        raise CheckError(
            "\n  ".join(["The package would hold a credential:", *lines]),
            "Remove it and run the workload again, or leave an output out with --withhold. If it is no secret,"
            f" accept that one finding: --accept-credential {shlex.quote(next(iter(refused)))}",
        )
    for name, found in findings.items():
        say(f"Accepted as no secret: {_line(name, found)}")


def _line(name: str, found: _Finding) -> str:
    others = list(found.places)[1:]
    return f"{name}: {found.kind}" + (f" (also in {', '.join(others)})" if others else "")


def _findings(files: Sequence[tuple[str, Content]]) -> dict[str, _Finding]:
    """Each is named for the first place where it occurs, with `#2` for the second secret of that place."""
    secrets: dict[str, _Finding] = {}
    last_place, last_secret = "", ""
    for hit in _hits(files):
        if not (recognised := _recognise(hit.text)):
            continue
        kind, secret = recognised
        if hit.place == last_place and (secret in last_secret or last_secret in secret):
            secrets[last_secret].kind = kind  # `HF_TOKEN=hf_...` matches twice, the second time more exactly
            continue
        last_place, last_secret = hit.place, secret
        if len((found := secrets.setdefault(secret, _Finding(kind))).places) < _SHOWN_PLACES:
            found.places[hit.place] = None
        if len(secrets) > _MOST_FINDINGS:
            break
    named, count = {}, Counter[str]()
    for found in secrets.values():
        found.places = dict.fromkeys(map(_without_secrets, found.places))
        count[first := next(iter(found.places))] += 1
        named[first if count[first] == 1 else f"{first}#{count[first]}"] = found
    if len(secrets) > _MOST_FINDINGS:  # the search stopped early, so accepting these must not be enough
        named[f"more than {_MOST_FINDINGS:,} findings"] = _Finding("the search stopped there")
    return named


def _hits(files: Sequence[tuple[str, Content]]) -> Iterator[Hit]:
    with progress("Searching for credentials") as advance:
        for done, (name, content) in enumerate(files):
            advance(done, len(files), "")
            yield from search(name, content, _pattern())


@cache
def _pattern() -> "Pattern":
    return any_of(known.pattern.replace("?P<secret>", "").encode() for known in _FORMATS)


@lru_cache(maxsize=64)
def _recognise(text: bytes) -> tuple[str, str] | None:
    """The kind and the secret of a match, unless it only looks like one."""
    for known in _FORMATS:
        if match := re.fullmatch(known.pattern, text.decode("latin-1"), re.ASCII):
            secret = match.groupdict().get("secret") or match.group()
            if known.is_real(secret) and not _PLACEHOLDER.search(secret):
                return known.kind, secret
    return None


def _without_secrets(place: str) -> str:
    return os.fsdecode(_pattern().sub(b"...", os.fsencode(place)))
