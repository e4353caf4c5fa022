"""The credit and the notices that public corpora ask for, on models' and datasets' cards alike."""

from collections.abc import Sequence

from emotone.corpora import CORPORA, Corpus
from emotone.text import escaped

ODBL = "https://opendatacommons.org/licenses/odbl/1-0/"
OTHER_SOURCES = {
    "own": "Recordings of the publisher's own.",
    "generated": "Silence, hum, tones and noise that emotone generates.",
}


def licence_id(licence: str | None) -> str | None:
    """As the Hub spells it: `MIT` is `mit`, and `CC BY 4.0` is `cc-by-4.0`."""
    return "-".join((licence or "").lower().split()) or None


def known(corpora: Sequence[str]) -> list[Corpus]:
    return [CORPORA[name] for name in corpora if name in CORPORA]


def credit_blocks(corpora: Sequence[str], unlabelled: Sequence[str] = ()) -> list[str]:
    """`unlabelled` names those that a model was trained on without their labels."""
    lines = [_credit(corpus, corpus.name not in unlabelled) for corpus in known(corpora)]
    lines += [
        f"- {OTHER_SOURCES.get(name) or f'The corpus {escaped(name)}, under its own terms.'}"
        for name in corpora
        if name not in CORPORA
    ]
    notices = [
        f"Contains information from [{corpus.title}]({corpus.source}), which is made available under the "
        f"[Open Database License (ODbL)]({ODBL})."
        for corpus in known(corpora)
        if "ODbL" in corpus.licence
    ]
    if restricted := [corpus.title for corpus in known(corpora) if not corpus.in_shipped_weights]:
        notices.append(
            f"**The terms of {', '.join(restricted)} may forbid commercial use or redistribution.** "
            "Read them before you use this."
        )
    return ["\n".join(lines), *notices]


def _credit(corpus: Corpus, labelled: bool) -> str:
    credit = f"- [{corpus.title}]({corpus.source}), by {corpus.credit}. Licence: {corpus.licence}."
    if labelled and corpus.assumed_label:
        return f"{credit} It has no emotion labels, and was taken as `{corpus.assumed_label}`."
    return credit
