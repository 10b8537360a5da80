"""Text and numbers for LaTeX. All that comes out is ASCII, and needs no package."""

import re
import unicodedata

CHARACTER_MACRO = r"""\providecommand*\mlperfchar[1]{\ifdefined\Umathchar\iffontchar\font"#1 \char"#1 \else[U+#1]\fi\else[U+#1]\fi}"""  # noqa: E501
"""Prints a character by its code where the engine and the font have it, and else shows that code."""

_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0326\u0327\u0328", [*"`'^~=u.\"rHvd", "textcommabelow", "c", "k"], strict=True))  # fmt: skip  # noqa: E501
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega"  # noqa: E501
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"


def _commands(characters: str, names: str, form: str = r"{{\{}}}") -> dict[str, str]:
    return {character: form.format(name) for character, name in zip(characters, names.split(), strict=True)}


_MATH, _T1 = r"\ensuremath{{\{}}}", r"{{\fontencoding{{T1}}\selectfont\{}}}"
_SPELLINGS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After \item or \\, a bracket or a star would be taken for an argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    **_commands("\\^~<>|", "textbackslash textasciicircum textasciitilde textless textgreater textbar"),
    '"': r"{\ttfamily\char34}",
    "`": r"{\ttfamily\char18}",
    **_commands("ßæÆœŒøØłŁ\u0131§¶†‡…", "ss ae AE oe OE o O l L i S P dag ddag dots"),
    **_commands("\u2013\u2014\u2018\u2019", "textendash textemdash textquoteleft textquoteright"),
    **_commands("“”©®°", "textquotedblleft textquotedblright textcopyright textregistered textdegree"),
    **_commands("ðÐþÞđĐŋŊ«»", "dh DH th TH dj DJ ng NG guillemotleft guillemotright", _T1),
    **_commands("±\u00d7≤≥≈≠→∞·µ", "pm times leq geq approx neq rightarrow infty cdot mu", _MATH),
    **_commands("αβγδεζηθικλμνξπρστυφχψω", _GREEK, _MATH),
    **_commands("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITAL_GREEK, _MATH),
    **{power: rf"\textsuperscript{{{digit}}}" for digit, power in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    "\N{MINUS SIGN}": r"\ensuremath{-}",
}


def escape(text: str) -> str:
    """Text that prints as it is, on one paragraph, and in which nothing is a command."""
    spelled = "".join(map(_spelled, unicodedata.normalize("NFC", " ".join(text.split()))))
    spelled = re.sub(r"([-,'])(?=\1)", r"\1\\/", spelled)  # which would join into a dash or a quotation mark
    return re.sub(r"(?<!\\)/(?=\w)", r"/\\allowbreak{}", spelled)


def _spelled(character: str) -> str:
    if character in _SPELLINGS or " " <= character <= "~":
        return _SPELLINGS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (marks and letter.isascii() and letter.isalpha() and _ACCENTS.keys() >= set(marks)):
        return rf"\mlperfchar{{{ord(character):04X}}}"
    for mark in marks:
        letter = rf"\{_ACCENTS[mark]}{{{letter}}}"
    return rf"{{\fontencoding{{T1}}\selectfont{letter}}}" if r"\k{" in letter else f"{{{letter}}}"


def unspelled(document: str) -> list[str]:
    """The characters of a document that pdfLaTeX will show by their code."""
    return [
        chr(int(code, 16)) for code in dict.fromkeys(re.findall(r"\\mlperfchar\{([0-9A-F]+)\}", document))
    ]


def typed(text: str) -> str:
    """A command or a file's name."""
    return rf"\texttt{{{escape(text)}}}"


def number(printed: str) -> str:
    """A number such as -1,234.5, 83.4% or 1.2e-3, for text and for formulas alike."""
    digits, _, exponent = printed.removesuffix("%").partition("e")
    digits = digits.replace("-", r"\ensuremath{-}").replace(",", "{,}")
    power = rf"\ensuremath{{{{}}\times10^{{{int(exponent)}}}}}" if exponent else ""
    return digits + power + (r"\%" if printed.endswith("%") else "")
