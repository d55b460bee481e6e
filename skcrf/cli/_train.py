"""The command ``skcrf train``."""

import os
import sys
from argparse import Namespace
from itertools import chain

from sklearn.pipeline import Pipeline, make_pipeline

from skcrf import ANY, CRFClassifier, SpanTagger
from skcrf._data.tags import check_some_entity
from skcrf._utils.atomic import check_replaceable
from skcrf._utils.files import read_text
from skcrf.cli import _model
from skcrf.cli._columns import read_for_training
from skcrf.cli._input import is_export, read_annotated, read_whole, refuse_input_as_output
from skcrf.cli._messages import naming_texts
from skcrf.cli._options import COLUMNS, RECORDS, TEXTS, check_options
from skcrf.cli._progress import progress
from skcrf.cli._records import read_records, record_layout
from skcrf.cli._token_file import FileLayout, TokenFile
from skcrf.features import SequenceUnion, TokenEmbeddings, TokenFeaturizer


def train(options: Namespace) -> None:
    check_replaceable(options.output)
    refuse_input_as_output(options)
    if options.static and options.embeddings is None:
        raise ValueError("--static needs a model. Name one with --embeddings.")
    crf = CRFClassifier(c1=options.c1, c2=options.c2, n_jobs=options.n_jobs)
    if options.max_iter is not None:
        crf.set_params(max_iter=options.max_iter)
    pipeline = make_pipeline(_features(options), crf)
    if keys := record_layout(options, FileLayout()):
        check_options(options, RECORDS)
        tagger = _train_on_tokens(
            pipeline, read_records(read_whole(options), keys, options), options
        )
    elif is_export(options):
        tagger = _train_on_texts(pipeline, options)
    else:
        check_options(options, COLUMNS)
        tagger = _train_on_tokens(pipeline, read_for_training(options), options)
    _model.save(tagger, options.output)
    _tell(options, f"Saved {options.output}.")


def _features(options: Namespace) -> TokenFeaturizer | SequenceUnion:
    gazetteers = {}
    for name, path in _by_name(options.gazetteer, "--gazetteer").items():
        gazetteers[name] = list(filter(str.strip, read_text(path, options.encoding).lines))
        if not gazetteers[name]:
            raise ValueError(f"{path} is empty. Give a gazetteer an entry on each line.")
    words = TokenFeaturizer(gazetteers=gazetteers or None)
    if options.embeddings is None:
        return words
    vectors = TokenEmbeddings(options.embeddings, contextual=False if options.static else None)
    if options.quiet:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        vectors.set_params(verbose=False)
    return SequenceUnion([("words", words), ("vectors", vectors)])


def _by_name(pairs: list[tuple[str, str]] | None, flag: str) -> dict[str, str]:
    named = dict(pairs or [])
    if len(named) < len(pairs or []):
        raise ValueError(f"{flag} has one name twice. Give each its own.")
    return named


def _train_on_tokens(pipeline: Pipeline, file: TokenFile, options: Namespace) -> Pipeline:
    X = file.X
    y = file.y
    file.has_span_tags()  # This refuses a stray label now, rather than after training.
    classes = set().union(*y) - {ANY}
    check_some_entity(classes)
    _tell(
        options,
        f"Read {len(y):,} sentences, {sum(map(len, y)):,} tokens and {len(classes):,} labels. The "
        f"first is {next(chain(*X))!r}, labelled {next(chain(*y))!r}.",
    )
    if n_unknown := sum(labels.count(ANY) for labels in y):
        mark = "-100" if file.layout.is_of_records else "_"
        _tell(options, f"{n_unknown:,} tokens have the label {mark}, which is read as unknown.")
    with progress(quiet=options.quiet):
        pipeline.fit(iter(X), y)  # From an iterator, only one sentence's features exist at a time.
    _model.keep_layout(pipeline, file.layout)
    return pipeline


def _train_on_texts(pipeline: Pipeline, options: Namespace) -> SpanTagger:
    check_options(options, TEXTS)
    # A fault in this file should show before training, and not after it.
    held_texts, held_spans, held_places = (
        read_annotated(options.calibrate, options) if options.calibrate else ([], [], [])
    )
    texts, spans, places = read_annotated(options.file, options)
    all_spans = chain(*spans, *held_spans)
    if options.unknown is not None and not any(span.type is ANY for span in all_spans):
        raise ValueError(
            f"{options.file} has no span of type {options.unknown!r}. Check --unknown."
        )
    marked = [
        (text[start:stop], kind)
        for text, own in zip(texts, spans, strict=True)
        for start, stop, kind in own
        if kind is not ANY
    ]
    if not marked:
        raise ValueError(f"{options.file} has no spans, so there is nothing to learn from.")
    words, types = zip(*marked, strict=True)
    _tell(
        options,
        f"Read {len(texts):,} texts, {len(marked):,} spans and {len(set(types)):,} types. The "
        f"first is {words[0]!r:.80}, labelled {types[0]!r}.",
    )
    patterns = _by_name(options.pattern, "--pattern") or None
    tagger = SpanTagger(pipeline, patterns=patterns, blanks=options.blanks)
    if options.overlaps:
        tagger.set_params(overlaps=options.overlaps)
    with progress(quiet=options.quiet), naming_texts(places):
        tagger.fit(texts, spans)
    with naming_texts(held_places):
        return tagger.calibrate(held_texts, held_spans) if held_texts else tagger


def _tell(options: Namespace, message: str) -> None:
    if not options.quiet:
        print(message, file=sys.stderr)
