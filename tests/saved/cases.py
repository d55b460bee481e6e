"""All that a user may store: how to make a small one, and what to ask it after loading.

The questions are part of the record. Add cases, but never change what an existing one asks.
"""

import io
import json
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcrf import (
    ANY,
    ConditionalBoltzmannMachine,
    CRFClassifier,
    CRFClassifierCV,
    Graph,
    GraphCRFClassifier,
    HiddenCRFClassifier,
    HMMClassifier,
    MEMMClassifier,
    SpanTagger,
    StackedCRFClassifier,
    TableClassifier,
    Tagger,
    cli,
    load,
    save,
)
from skcrf.compat.sklearn_crfsuite import CRF
from skcrf.features import (
    PerToken,
    SequenceUnion,
    SequenceVectorizer,
    TokenEmbeddings,
    TokenFeaturizer,
    TokenScores,
    WindowFeatures,
    grid_graph,
)
from skcrf.inference import BayesianNetwork, FactorGraph, chain, read_bif
from skcrf.metrics import entity_errors, get_scorer
from tests.estimators.helpers import as_tags, make_arrays, make_dicts


def every_kind(X):
    def extended(t):
        return {**t, "tags": [t["w"], "é"], "in": {"big": t["size"] > 1}, "v": [t["size"], 0.5]}

    return [[extended(token) for token in x] for x in X]


def paths(X):
    edges = [[(t - 1, t) for t in range(1, len(x))] for x in X]
    return list(map(Graph, X, edges, [[{"size": t["size"]} for t in x[1:]] for x in X]))


def frames(X):
    """Return tables with a categorical column of integers."""
    kinds = [pd.Categorical((x[:, 1] > 0.5) * 7 + 1, categories=[1, 8]) for x in X]
    return [pd.DataFrame({"a": x[:, 0], "kind": kind}) for x, kind in zip(X, kinds, strict=True)]


def images(seed):
    masks = np.random.default_rng(seed).random((3, 4, 4)).cumsum(axis=2) > 1
    pixels = masks + np.random.default_rng(seed).normal(0, 0.7, masks.shape)
    return [grid_graph(image) for image in pixels], [mask.ravel().tolist() for mask in masks]


DICTS, LABELS = every_kind(make_dicts()[0]), make_dicts()[1]
NEW_DICTS = every_kind(make_dicts(4, seed=1)[0])
GAPS = [[{"w": "w1", "noise": "unseen"}, {"w": "unseen", "size": None}, {"size": 0.0}]]
ARRAYS, NEW_ARRAYS = make_arrays(), make_arrays(4, seed=1)[0]
ROWS, SETS = [[0, 1], [1, 0], [1, 1], [2, -1]], [[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1]]
WORDS = [["Zoë", "left", "New", "York", "in", "1999", "."], list("我在北京"), ["St", ".", "Ives"]]
TAGS = [["B-P", "O", "B-L", "I-L", "O", "O", "O"], ["O", "O", "B-L", "I-L"], ["B-L", "I-L", "I-L"]]
NEW_WORDS = [["Al", "left", "new", "York", "for", "St", ".", "Ives"], list("北京好"), ["Covid-19"]]
TEXTS = ["Zoe\u0308 left New York. 👩🏽\u200d🚀", "我在北京。", "St. Ives,\r\nnow"]
SPANS = [[(0, 4, "P"), (10, 18, "L")], [(2, 4, "L")], [(0, 8, "L")]]
NEW_TEXTS = ["Al left St. Ives for New York 🇺🇸", "北京好", ""]


def with_columns(X):
    return [[(word, word[-1]) for word in x] for x in X]


def tagger(**parameters):
    return make_pipeline(TokenFeaturizer(**parameters), CRFClassifier(c2=0.1))


def stacked(classifier):
    return make_pipeline(TokenScores(classifier, cv=2), CRFClassifier())


def from_the_command_line():
    rows = ("".join(map("{} {}\n".format, *pair)) for pair in zip(WORDS, TAGS, strict=True))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("train.txt").write_text("\n".join(rows), encoding="utf-8")
        assert cli.main(["train", "train.txt", "-q", "-o", "model.joblib"]) == 0
        return joblib.load("model.joblib")


def trained_on_file(name, content, *options):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path(name).write_text(content, encoding="utf-8")
        assert cli.main(["train", name, "-q", "-o", "model.skcrf", *options]) == 0
        return load("model.skcrf")


def from_chosen_columns():
    def rows(words, tags):
        return "".join(map("{}\t{}\t{}\t-\n".format, range(1, len(words) + 1), words, tags))

    content = "\n".join(map(rows, WORDS, TAGS))
    return trained_on_file("train.iob2", content, "--columns", "1", "--label", "2")


def from_an_export():
    records = [{"text": text, "label": own} for text, own in zip(TEXTS, SPANS, strict=True)]
    return trained_on_file("export.jsonl", "\n".join(map(json.dumps, records)))


def with_vectors():
    words = sorted({word.lower() for x in WORDS + NEW_WORDS for word in x})[1:]
    table = dict(zip(words, np.random.default_rng(0).normal(size=(len(words), 3)), strict=True))
    union = SequenceUnion([("words", TokenFeaturizer(window=1)), ("v", TokenEmbeddings(table))])
    return make_pipeline(union, CRFClassifier(c2=0.1))


def imported():
    import sklearn_crfsuite

    peer = sklearn_crfsuite.CRF(c1=0.05, c2=0.1).fit(*make_dicts())
    return CRFClassifier.from_crfsuite(peer)


def as_tagger(model):
    with tempfile.TemporaryDirectory() as folder:
        save(model, f"{folder}/model.skcrf")
        return Tagger(f"{folder}/model.skcrf")


def with_offsets(X):
    """Return columns that training conditions: a year, and an end time that follows a start."""
    return [np.c_[2000 + 5 * x[:, 0], 1e4 * x[:, 3], 1e4 * x[:, 3] + x[:, 1], x[:, 2]] for x in X]


def filled(X):
    """Return arrays in which a few tokens hold -9999 in the place of a reading."""
    X = [x.copy() for x in X]
    for x in X[1::9]:
        x[0, 0] = -9999
    return X


def with_counts(X):
    """Add a count that is mostly 0, which the HMM models with a peak."""
    return [np.c_[x, np.floor(x[:, 0]).clip(0)] for x in X]


def with_times(X):
    return [[{"w": t["w"], "time": 1.7e9 + t["size"]} for t in x] for x in X]


def grouped(X):
    """Return paths whose two ends are a group."""
    ends = [[{0, len(x) - 1}] if len(x) > 2 else [] for x in X]
    return [replace(graph, groups=own) for graph, own in zip(paths(X), ends, strict=True)]


def array_graph():
    graph, rng = FactorGraph(), np.random.default_rng(0)
    graph.add_factors(np.arange(4)[:, None], rng.normal(size=(4, 2)))
    graph.add_factors([[0, 1], [1, 2], [2, 3], [3, 0]], np.eye(2))
    return graph


def named_network():
    return read_bif(
        io.BytesIO(b"""
        variable Burglary { type discrete [ 2 ] { yes, no }; }
        variable Alarm { type discrete [ 2 ] { loud, quiet }; }
        probability ( Burglary ) { table 0.01, 0.99; }
        probability ( Alarm | Burglary ) { (yes) 0.94, 0.06; (no) 0.001, 0.999; }""")
    )


def factor_graph():
    graph, rng = FactorGraph(), np.random.default_rng(0)
    for variables in (["a"], ["a", (0, 1)], [(0, 1), 7], [7, "a", "z"], ["a"]):
        graph.add_factor(variables, rng.normal(size=[2 + (v == 7) for v in variables]))
    graph.add_factor(["z", "a"], [[0, -np.inf], [0, 0]])
    graph.marginals()  # whatever a query leaves in the graph is saved with it
    return graph


def network():
    made = BayesianNetwork()
    made.add_variable("rain", [0.8, 0.2])
    made.add_variable("hose", [[0.6, 0.4], [0.99, 0.01]], ["rain"])
    made.add_variable("wet", [[[1, 0], [0.1, 0.9]], [[0.2, 0.8], [0, 1]]], ["rain", "hose"])
    return made


def graph_answers():
    graph = factor_graph()
    return [graph.marginals(), graph.map(), graph.log_partition("trw"), graph.factor_marginals()]


def predictions():
    crf = CRFClassifier().fit(DICTS, as_tags(LABELS))
    X = NEW_DICTS
    return [crf.predict(X), crf.predict_proba(X), crf.predict_spans(X), crf.predict_nbest(X, 2)]


def chain_results():
    scores = np.eye(2), [0, 2], chain.Transitions(np.eye(2) / 2, np.zeros((2, 2, 2)))
    results = chain.viterbi(*scores), chain.expected_counts(*scores), chain.nbest(*scores, 2)
    return [scores, *results]


def predicts(X):
    return lambda model: [model.predict(X), model.predict_proba(X)]


def long_table(X):
    """Return one table of these arrays, with its rows from the last to the first."""
    table = pd.concat(frames(X), keys=range(len(X)), names=["id", "time"])
    return table.reset_index()[::-1]


def nested_tagger():
    spans = [[*own, (0, len(text), "S")] for text, own in zip(TEXTS, SPANS, strict=True)]
    tagger = SpanTagger(patterns={"capital": r"[A-Z]\w+"}, blanks=True, threshold=0.1)
    return tagger.fit(TEXTS, spans).calibrate(TEXTS, spans)


def textbook_hmm():
    return HMMClassifier.from_parameters(
        [1, 0],
        [[0.7, 0.3], [0.4, 0.6]],
        emissions={"w": {"w0": [0.9, 0.2], "w1": [0.1, 0.8]}},
        means={"size": [0, 2]},
        variances={"size": [1, 3]},
        classes=["low", "high"],
    )


def ask_search(search):
    scores = search.score(WORDS, TAGS), search.scoring(search, WORDS, [*TAGS[:2], ["O"] * 3])
    return [*predicts(NEW_WORDS)(search), search.best_params_, scores]


def ask_batch(saved):
    vectorizer, batch = saved
    tables = [one.to_sparse().toarray() for one in (batch, vectorizer.transform(NEW_DICTS + GAPS))]
    return [vectorizer.get_feature_names_out(), tables, batch.offsets]


def ask_explanation(explanation):
    features = [token.features + token.edge_features for token in explanation.tokens]
    return [explanation.labels, explanation.score, features, "size" in repr(explanation)]


def ask_graph(graph):
    return [graph.marginals(), graph.map(evidence={7: 1}), graph.log_partition()]


def ask_answer(answer):
    told = answer.diagnostics
    return [answer, told.method, told.exact, told.converged, told.upper_bound, told.tight]


RICH = {"order": 2, "edge_features": ["noise", "size"], "constraints": "bio"}
CITIES = {"city": ["New York", "北京", "St. Ives"]}
ON_DICTS = predicts(NEW_DICTS + GAPS)
NOW_REFUSED = None  # in the place of a way to make what only earlier versions could train

# name: (make, ask)
CASES = {
    "crf": (lambda: CRFClassifier(c1=0.1, c2=0.5).fit(DICTS, LABELS), ON_DICTS),
    "rich": (lambda: CRFClassifier(c1=0.1, c2=0.5, **RICH).fit(DICTS, as_tags(LABELS)), ON_DICTS),
    "cv": (lambda: CRFClassifierCV(c2s=[0.5, 2], cv=2).fit(DICTS, LABELS), ON_DICTS),
    "hmm": (lambda: HMMClassifier(order=2).fit(DICTS, LABELS), ON_DICTS),
    "hmm_unlabelled": (lambda: HMMClassifier(n_states=2, random_state=0).fit(DICTS), ON_DICTS),
    "hmm_textbook": (textbook_hmm, ON_DICTS),
    "hmm_arrays": (lambda: HMMClassifier().fit(*ARRAYS), predicts(NEW_ARRAYS)),
    "memm": (lambda: MEMMClassifier(c1=0.1, c2=0.5).fit(DICTS, LABELS), ON_DICTS),
    "hidden": (
        lambda: HiddenCRFClassifier(n_states=2, random_state=0).fit(DICTS, [y[0] for y in LABELS]),
        ON_DICTS,
    ),
    "graph": (
        lambda: GraphCRFClassifier(c1=0.1, c2=0.5).fit(paths(DICTS), LABELS),
        predicts(paths(NEW_DICTS)),
    ),
    "graph_loopy": (
        lambda: (GraphCRFClassifier().fit(*images(0)), images(1)[0]),
        lambda saved: predicts(saved[1])(saved[0]),
    ),
    "boltzmann": (
        lambda: ConditionalBoltzmannMachine(c2=0.1, n_hidden=2, three_way=True, random_state=0).fit(
            ROWS, SETS
        ),
        predicts(ROWS),
    ),
    "online": (
        lambda: CRFClassifier().partial_fit(*ARRAYS).partial_fit(*make_arrays(seed=2)),
        predicts(NEW_ARRAYS),
    ),
    "sparse": (
        lambda: CRFClassifier().fit(list(map(sparse.csr_array, ARRAYS[0])), ARRAYS[1]),
        predicts(list(map(sparse.csr_array, NEW_ARRAYS))),
    ),
    "frames": (
        lambda: CRFClassifier().fit(frames(ARRAYS[0]), ARRAYS[1]),
        predicts(frames(NEW_ARRAYS)),
    ),
    "unfitted": (
        lambda: tagger(window=1).set_params(crfclassifier__class_weight={"O": 0.5}),
        lambda model: [model[0].window, model[1].c2, model[1].class_weight],
    ),
    "featurizer": (lambda: tagger(gazetteers=CITIES).fit(WORDS, TAGS), predicts(NEW_WORDS)),
    "featurizer_overlaps": (
        lambda: tagger(gazetteers=CITIES | {"part": {"York", "京", ".Ives"}}).fit(WORDS, TAGS),
        predicts(NEW_WORDS),
    ),
    "featurizer_columns": (
        lambda: tagger().fit(with_columns(WORDS), TAGS),
        predicts(with_columns(NEW_WORDS)),
    ),
    "span_tagger": (
        lambda: SpanTagger(threshold=0.1, at_most_once=["P"]).fit(TEXTS, SPANS),
        lambda model: [model.predict(NEW_TEXTS), model.tokenize(NEW_TEXTS)],
    ),
    "span_tagger_pattern": (
        lambda: SpanTagger(tokenizer=r"\S").fit(TEXTS, SPANS),
        lambda model: model.predict(NEW_TEXTS),
    ),
    "span_tagger_nested": (nested_tagger, lambda model: model.predict(NEW_TEXTS)),
    "compatible_crf": (
        lambda: CRF(c1=0.1, min_freq=-99).fit(*make_dicts(), *make_dicts()),
        lambda crf: [
            crf.predict_marginals_single(make_dicts()[0][1]),
            crf.training_log_.iterations[0]["num"],
        ],
    ),
    "tagged_texts": (
        lambda: SpanTagger().fit(TEXTS, SPANS).predict(TEXTS),
        lambda saved: [saved, saved[0].text, saved[0][0].probability],
    ),
    "comparison": (
        lambda: SpanTagger().fit(TEXTS, SPANS).explain(TEXTS[1], []),
        lambda saved: [saved.margin, saved.differences, saved.true.words],
    ),
    "command_line": (from_the_command_line, predicts(NEW_WORDS)),
    "per_token": (
        lambda: make_pipeline(PerToken(StandardScaler()), CRFClassifier()).fit(*ARRAYS),
        predicts(NEW_ARRAYS),
    ),
    "token_scores": (lambda: stacked(GaussianNB()).fit(*ARRAYS), predicts(NEW_ARRAYS)),
    "token_scores_dicts": (
        lambda: stacked(make_pipeline(DictVectorizer(sparse=False), GaussianNB())).fit(
            *make_dicts()
        ),
        predicts(make_dicts(4, seed=1)[0]),
    ),
    "stacked": (lambda: StackedCRFClassifier(GaussianNB()).fit(DICTS, LABELS), ON_DICTS),
    "windows": (
        lambda: make_pipeline(WindowFeatures([-1], [3]), CRFClassifier(decode="marginal")).fit(
            DICTS, LABELS
        ),
        ON_DICTS,
    ),
    "table": (
        lambda: TableClassifier(by="id", time="time").fit(
            long_table(ARRAYS[0]), np.concatenate(ARRAYS[1])[::-1]
        ),
        lambda model: predicts(long_table(NEW_ARRAYS))(model),
    ),
    "search": (
        lambda: GridSearchCV(
            tagger(window=0, bag=0),
            {"crfclassifier__c2": [0.1, 100]},
            scoring=get_scorer("entity_f1", strict="bio"),
            cv=2,
        ).fit(WORDS * 2, TAGS * 2),
        ask_search,
    ),
    "batch": (lambda: (v := SequenceVectorizer().fit(DICTS), v.transform(NEW_DICTS)), ask_batch),
    "vocabulary": (
        lambda: SequenceVectorizer().fit_transform(NEW_DICTS).vocabulary,
        lambda vocabulary: vocabulary.names(),
    ),
    "predictions": (predictions, lambda saved: [saved, np.asarray(saved[0]).shape]),
    "any": (lambda: [["A", ANY]], lambda y: [y[0][0], y[0][1] is ANY]),
    "explanation": (
        lambda: CRFClassifier(**RICH).fit(DICTS, as_tags(LABELS)).explain(NEW_DICTS[1]),
        ask_explanation,
    ),
    "factor_graph": (factor_graph, ask_graph),
    "factor_graph_answers": (graph_answers, lambda answers: list(map(ask_answer, answers))),
    "bayesian_network": (
        network,
        lambda made: [made.marginals(evidence={"wet": 1}), sorted(made.markov_blanket("rain"))],
    ),
    "chain_results": (chain_results, lambda saved: [chain.log_partition(*saved[0]), saved[1:]]),
    "union": (lambda: with_vectors().fit(WORDS, TAGS), predicts(NEW_WORDS)),
    "span_tagger_union": (
        lambda: SpanTagger(with_vectors(), threshold=0.1).fit(TEXTS, SPANS),
        lambda model: model.predict(NEW_TEXTS),
    ),
    "vectorizer": (
        lambda: make_pipeline(SequenceVectorizer(), CRFClassifier()).fit(DICTS, LABELS),
        ON_DICTS,
    ),
    "imported": (imported, predicts(make_dicts(4, seed=1)[0])),
    "conditioned": (
        lambda: CRFClassifier().fit(with_offsets(ARRAYS[0]), ARRAYS[1]),
        predicts(with_offsets(NEW_ARRAYS)),
    ),
    # These were trained on -9999, on 1e20, and on a timestamp as an edge feature.
    "filled": (NOW_REFUSED, predicts(filled(NEW_ARRAYS))),
    "filled_huge": (NOW_REFUSED, predicts(NEW_ARRAYS)),
    "edge_offset": (NOW_REFUSED, predicts(with_times(NEW_DICTS))),
    "hmm_spikes": (
        lambda: HMMClassifier().fit(with_counts(make_arrays(90)[0]), make_arrays(90)[1]),
        predicts(with_counts(NEW_ARRAYS)),
    ),
    "groups": (
        lambda: GraphCRFClassifier().fit(grouped(DICTS), LABELS),
        predicts(grouped(NEW_DICTS)),
    ),
    "groups_reweighted": (
        lambda: GraphCRFClassifier(inference="trw").fit(grouped(DICTS), LABELS),
        predicts(grouped(NEW_DICTS)),
    ),
    "command_line_columns": (
        from_chosen_columns,
        lambda model: [*predicts(NEW_WORDS)(model), model.token_columns_, model.label_column_],
    ),
    "command_line_texts": (from_an_export, lambda model: model.predict(NEW_TEXTS + TEXTS)),
    "tagger_dicts": (
        lambda: as_tagger(CRFClassifier(**RICH).fit(DICTS, as_tags(LABELS))),
        ON_DICTS,
    ),
    "tagger_vectorizer": (lambda: as_tagger(CASES["vectorizer"][0]()), ON_DICTS),
    "tagger_union": (lambda: as_tagger(with_vectors().fit(WORDS, TAGS)), predicts(NEW_WORDS)),
    "tagger_imported": (lambda: as_tagger(imported()), predicts(make_dicts(4, seed=1)[0])),
    "tagger_hmm": (lambda: as_tagger(HMMClassifier().fit(DICTS, LABELS)), ON_DICTS),
    "tagger_memm": (lambda: as_tagger(MEMMClassifier().fit(DICTS, LABELS)), ON_DICTS),
    "features": (
        lambda: TokenFeaturizer(window=1).fit(WORDS).transform(NEW_WORDS),
        lambda X: [list(x) for x in X],
    ),
    "entity_errors": (
        lambda: entity_errors(TAGS[1:], [["B-P", "O", "B-L", "O"], ["B-P", "I-P", "I-P"]]),
        lambda errors: [error.kind for error in errors],
    ),
    "array_graph": (
        lambda: (graph := array_graph(), graph.marginals(), graph.map()),
        lambda saved: [saved[0].marginals().to_array(), saved[1].to_array(), saved[2].to_array()],
    ),
    "named_network": (
        named_network,
        lambda made: [made.marginals(evidence={"Alarm": "loud"}), made.state_names["Alarm"]],
    ),
}


def plain(value):
    """Return an answer as JSON holds it."""
    if isinstance(value, dict):
        return {repr(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return json.loads(json.dumps(value))
