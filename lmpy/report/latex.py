r"""Text as LaTeX that pdflatex compiles without any package.

"σ₂ ≥ 5%" becomes \ensuremath{\sigma}\textsubscript{2} \ensuremath{\geq} 5\%. Scripts other than Latin and Greek
are left as they are, since only the document can choose a font for them.
"""

import re
import unicodedata


def _commands(pairs: str, form: str) -> dict[str, str]:
    """Return a table of LaTeX from words such as "σsigma", each a character and its command."""
    return {pair[0]: form % pair[1:] for pair in pairs.split()}


GREEK = """αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa λlambda μmu νnu ξxi
πpi ϖvarpi ρrho ϱvarrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi
ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega"""
MATHEMATICS = """≥geq ⩾geq ≧geq ≤leq ⩽leq ≦leq ≠neq ≈approx ≃simeq ≅cong ≡equiv ∼sim ∝propto ≪ll ≫gg ∓mp ∞infty √surd
∑Sigma ∏Pi ∆Delta ∂partial ∇nabla ∫int ∈in ∉notin ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∩cap ∪cup ∅emptyset ∧wedge ∨vee
∀forall ∃exists ⊥perp ∥parallel ∣mid ⋅cdot ∙cdot ∘circ ∗ast ⊕oplus ⊗otimes →rightarrow ←leftarrow ↑uparrow ↓downarrow
↔leftrightarrow ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow ⟨langle ⟩rangle ℓell ★star"""
TEXT = """\\textbackslash ~textasciitilde ^textasciicircum |textbar <textless >textgreater `textasciigrave łl ŁL œoe
ŒOE ıi"""
ACCENTS = _commands(
    "\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307. \u0308\" \u030ar \u030bH \u030cv \u0323d \u0326c \u0327c "
    "\u0331b",
    r"\%s{%%s}",
) | {"\u0328": r"{\fontencoding{T1}\selectfont\k{%s}}"}
# A text accent sits only on a single letter. These sit on anything, as in β̂.
MATH_ACCENTS = _commands(
    "\u0300grave \u0301acute \u0302hat \u0303tilde \u0304bar \u0307dot \u0308ddot", r"\ensuremath{\%s{\mbox{%%s}}}"
)

CHARACTERS = (
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | _commands(TEXT, r"\%s{}")
    | _commands(f"{GREEK} {MATHEMATICS}", r"\ensuremath{\%s}")
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο‘’ʼʻ‐⁄∕", "ABEZHIKMNOPTXo`''`-//"))
    | {"−": r"\ensuremath{-}", "′": r"\ensuremath{'}", '"': r"\texttt{\char34}"}
    # The default font lacks these.
    | {mark: rf"{{\fontencoding{{T1}}\selectfont {mark}}}" for mark in "ÐðÞþĐđŊŋ«»‹›‚„"}
    | {mark: mark for mark in "¡¢£¤¥¦§¨©ª¬®¯°±´µ¶·¸º¼½¾¿×÷–—“”†‡•…‰‱€₡₤₦₩₫₱฿℃№™"}
)


def _character(text: str) -> str:
    """Return the LaTeX for one character, with any accents that follow it."""
    if text in CHARACTERS:
        return CHARACTERS[text]
    if len(text) == 1 and (" " <= text <= "~" or "À" <= text <= "ÿ"):
        return text
    base, *accents = list(unicodedata.normalize("NFD", text))
    is_foreign = base.isalpha() and not unicodedata.name(base, "").startswith(("LATIN", "GREEK", "MODIFIER"))
    if accents and not is_foreign and set(accents) <= ACCENTS.keys():
        result = _character(base)
        for accent in accents:
            result = (ACCENTS if len(result) == 1 else ACCENTS | MATH_ACCENTS)[accent] % result
        return result
    if len(text) > 1:
        return "".join(map(_character, text))
    plain = unicodedata.normalize("NFKC", text)
    if plain != text:
        kind = unicodedata.decomposition(text).split()[0]
        form = {"<super>": r"\textsuperscript{%s}", "<sub>": r"\textsubscript{%s}"}.get(kind, "%s")
        return form % _characters(plain)
    if unicodedata.category(text) == "Cf" or "\ufe00" <= text <= "\ufe0f":  # These are invisible.
        return ""
    is_vowel_sign = unicodedata.category(text).startswith("M") and "COMBINING" not in unicodedata.name(text)
    return text if is_foreign or is_vowel_sign else f"[U+{ord(text):04X}]"


def _characters(text: str) -> str:
    """Return the text with each special character replaced by its LaTeX."""
    return re.sub(r".[\u0300-\u036f]+|[^\w .]|[^ -~]|_", lambda match: _character(match[0]), text)


def escape(text: str) -> str:
    """Return one line of text as LaTeX. A sign that LaTeX does not have is shown by its code, as in [U+2603]."""
    text = _characters(unicodedata.normalize("NFC", text))
    text = re.sub(r"-(?=-)|[!?](?=`)", r"\g<0>{}", text)  # TeX would join these into a dash, or into ¡ and ¿.
    return re.sub(r"^[*\[]", r"{\g<0>}", text)  # After a line break, a * or [ would be read as its argument.
