"""Texts with marked spans, and each way to get a fitted SpanTagger back."""

import pickle
import re

import skcrf


def marked(*lines):
    """Return texts and spans from lines such as "[PER the king of [LOC France]]"."""
    texts, spans = [], []
    for line in lines:
        text, own, opened = "", [], []
        for part in re.split(r"(\[\w+ |\])", line):
            if part.startswith("["):
                opened.append((len(text), skcrf.ANY if part == "[ANY " else part[1:-1]))
            elif part == "]":
                start, kind = opened.pop()
                own.append((start, len(text), kind))
            else:
                text += part
        texts.append(text)
        spans.append(sorted(own, key=lambda span: span[:2]))
    return texts, spans


def bare(predictions):
    return [[span[:3] for span in own] for own in predictions]


def copies(tagger, folder):
    """Return the tagger as a pickle, the safe file and `Tagger` give it back."""
    skcrf.save(tagger, path := folder / "model")
    light = skcrf.Tagger(path)
    return [
        pickle.loads(pickle.dumps(tagger)),
        skcrf.load(path),
        light,
        pickle.loads(pickle.dumps(light)),
    ]
