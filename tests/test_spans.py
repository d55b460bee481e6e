from itertools import pairwise, product

import pytest
from seqeval import scheme as seqeval_schemes
from seqeval.metrics.sequence_labeling import get_entities

from skcrf import ANY, CRFClassifier, metrics
from skcrf._data.tags import OUTSIDE, are_span_tags, may_follow, parse_tags
from skcrf.datasets import convert_tags, spans_to_tags, tags_to_spans

STRICT = [
    ("bio", "BI", seqeval_schemes.IOB2),
    ("bilou", "BILU", seqeval_schemes.BILOU),
    ("bioes", "BIES", seqeval_schemes.IOBES),
]
SPANS = [(0, 1, "A"), (1, 4, "A"), (4, 6, "B-2"), (7, 8, "B-2")]
WRITTEN = {
    "iob1": "I-A B-A I-A I-A I-B-2 I-B-2 O I-B-2",
    "bio": "B-A B-A I-A I-A B-B-2 I-B-2 O B-B-2",
    "bilou": "U-A B-A I-A L-A B-B-2 L-B-2 O U-B-2",
    "bioes": "S-A B-A I-A E-A B-B-2 E-B-2 O S-B-2",
    "bmes": "S-A B-A M-A E-A B-B-2 E-B-2 O S-B-2",
}


def all_sequences(prefixes):
    alphabet = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in "XY")]
    return [list(tags) for length in range(5) for tags in product(alphabet, repeat=length)]


def test_lenient_reading_is_seqevals():
    for tags in all_sequences("BIES"):
        assert tags_to_spans(tags) == [(a, b + 1, kind) for kind, a, b in get_entities(tags)]


@pytest.mark.parametrize(("scheme", "prefixes", "peer"), STRICT)
def test_strict_reading_is_seqevals(scheme, prefixes, peer):
    for tags in all_sequences(prefixes):
        expected = [(e.start, e.end, e.tag) for e in seqeval_schemes.Tokens(tags, peer).entities]
        assert tags_to_spans(tags, strict=scheme) == expected


@pytest.mark.parametrize(("scheme", "prefixes"), [row[:2] for row in STRICT])
def test_may_follow_allows_just_the_sequences_that_need_no_repair(scheme, prefixes):
    for tags in all_sequences(prefixes):
        pairs = pairwise([OUTSIDE, *parse_tags(tags), OUTSIDE])
        is_allowed = all(may_follow(previous, tag, scheme) for previous, tag in pairs)
        assert is_allowed == (convert_tags(tags, scheme) == tags)


@pytest.mark.parametrize(("source", "target"), list(product(WRITTEN, repeat=2)))
def test_conversion(source, target):
    assert tags_to_spans(WRITTEN[source].split()) == SPANS
    assert spans_to_tags(reversed(SPANS), 8, scheme=target) == WRITTEN[target].split()
    assert convert_tags(iter(WRITTEN[source].split()), target) == WRITTEN[target].split()


def test_repair_and_untyped_tags():
    assert convert_tags(["O", "I-A", "I-B", "I-B"]) == ["O", "B-A", "B-B", "I-B"]
    assert convert_tags(["B", "I", "O", "I"], "bilou") == ["B", "L", "O", "U"]


@pytest.mark.parametrize("tag", ["NOUN", "IN", "B-", "b-LOC", "O\r", "", None, 1, ["O"]])
def test_other_labels_are_not_read_as_tags(tag):
    with pytest.raises(ValueError, match=r"tags\[1\] is .* not a span tag"):
        tags_to_spans(["O", tag])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tags_to_spans(["S-A"], strict="bilou"), "no prefix S"),
        (lambda: tags_to_spans([], strict=True), "strict must be"),
        (lambda: tags_to_spans([], strict="bio", runs=True), "only one"),
        (lambda: tags_to_spans(["S", "M", "L"]), "any one scheme"),
        (lambda: tags_to_spans(["B-A", ANY]), r"tags\[1\] is skcrf.ANY"),
        (lambda: spans_to_tags([[(0, 1, "A")]], 3), "one sequence"),
        (lambda: convert_tags("BIO"), "list of tags"),
        (lambda: convert_tags([], "iob3"), "scheme must be"),
        (lambda: spans_to_tags([(0, 2, "A"), (1, 3, "B")], 3), "overlap"),
        (lambda: spans_to_tags([(1, 1, "A")], 3), "start < stop <= 3"),
        (lambda: spans_to_tags([(2, 4, "A")], 3), "start < stop <= 3"),
        (lambda: spans_to_tags([(0, 1, None)], 3), "two integers and a label"),
    ],
)
def test_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def fitted(y, **parameters):
    """Return a model that has learned these labels by heart, and its tokens."""
    X = [[{"at": f"{i} {j}"} for j in range(len(labels))] for i, labels in enumerate(y)]
    return CRFClassifier(c2=0.01, **parameters).fit(X, y), X


def test_bmes_is_bioes_in_other_letters():
    for tags in all_sequences("BIES"):
        respelled = [tag.replace("I-", "M_") for tag in tags]
        assert tags_to_spans(respelled) == tags_to_spans(tags)
        assert tags_to_spans(respelled, strict="bmes") == tags_to_spans(tags, strict="bioes")


def test_io_joins_spans_that_touch():
    assert convert_tags(["S-A", "S-A", "S-B", "O"], "io") == ["I-A", "I-A", "I-B", "O"]


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("B B O", [(0, 1, ""), (1, 2, "")]),
        ("I I O I", [(0, 2, ""), (3, 4, "")]),
        ("B E S S", [(0, 2, ""), (2, 3, ""), (3, 4, "")]),
        ("B-X M-X E-X S-Y", [(0, 3, "X"), (3, 4, "Y")]),
        ("B_X_1 I_X_1 B_X_1", [(0, 2, "X_1"), (2, 3, "X_1")]),
        ("I-X I-X I-Y O", [(0, 2, "X"), (2, 3, "Y")]),
        ("S-X S-X O", [(0, 1, "X"), (1, 2, "X")]),
    ],
)
def test_predictions_metrics_and_conversion_agree(text, spans):
    tags = text.split()
    model, X = fitted([tags])
    [predicted] = model.predict_spans(X)
    assert [span[:3] for span in predicted] == tags_to_spans(tags) == spans
    assert spans_to_tags(predicted, len(tags)) == convert_tags(tags)
    report = metrics.entity_classification_report([tags], [tags], output_dict=True)
    assert report["micro avg"]["support"] == len(spans)


@pytest.mark.parametrize(
    "text",
    [
        *("S M L", "B E", "B S", "B M", "I E", "A B O", "A B C D E", "B E G H I S T", "B"),
        *("-LRB- -RRB- IN LS MD UH", "E-mail Name O", "E-mail O", "L-turn U-turn", "B_cell T_cell"),
        *("G1 S-phase G2 M-phase", "L_knee R_knee O"),
    ],
)
def test_plain_labels_that_look_like_tags_are_runs(text):
    labels = [label for label in text.split() for _ in range(2)]
    assert not are_span_tags(labels)
    model, X = fitted([labels])
    runs = [(i, i + 2, label) for i, label in list(enumerate(labels))[::2] if label != "O"]
    assert [span[:3] for span in model.predict_spans(X)[0]] == runs
    assert tags_to_spans(labels, runs=True) == runs


def test_runs_of_numbers():
    model, X = fitted([[0, 0, 1]])
    assert spans_to_tags(model.predict_spans(X)[0], 3) == ["B-0", "I-0", "B-1"]


@pytest.mark.parametrize(
    "text",
    ["B-X 0", "B-X I-X O o", "B_X O X", "I-X I-Y 0", "B I O 0", "B M E S X", "B-X I-X z y x w"],
)
def test_a_stray_label_is_named(text):
    labels = text.split()
    model, X = fitted([labels])
    for call in (
        lambda: are_span_tags([*labels, ANY, {labels[0]}]),
        lambda: model.predict_spans(X),
    ):
        with pytest.raises(ValueError, match=f"{labels[-1]!r} is not a span tag"):
            call()
    with pytest.raises(ValueError, match="not a span tag"):
        metrics.entity_f1_score([labels], [labels])


@pytest.mark.parametrize("scheme", ["bio", "bilou", "bioes", "bmes"])
def test_constraints_allow_only_well_formed_tags(scheme):
    with pytest.raises(ValueError, match=f"convert_tags\\(tags, '{scheme}'\\)"):
        fitted([["O", "I-A", ANY]], constraints=scheme)
    y = [convert_tags(["O", "I-A", ANY], scheme), WRITTEN[scheme].split()]
    model, _ = fitted(y, constraints=scheme)
    for tags in model.sample([[{}] * 5], 100, random_state=0)[0]:
        assert convert_tags(tags, scheme) == tags


@pytest.mark.parametrize(("source", "target"), list(product([*WRITTEN, "io"], repeat=2)))
def test_hiding_tags_never_makes_a_converted_tag_wrong(source, target):
    for tags in {tuple(convert_tags(tags, source)) for tags in all_sequences("BI")}:
        truth = convert_tags(tags, target)
        for hidden in product([False, True], repeat=len(tags)):
            partial = [ANY if hide else tag for hide, tag in zip(hidden, tags, strict=True)]
            for hide, right, found in zip(
                hidden, truth, convert_tags(partial, target), strict=True
            ):
                assert found is ANY if hide else right in (found if type(found) is set else [found])


@pytest.mark.parametrize(
    ("tags", "scheme", "expected"),
    [
        (["B-X", ANY, "I-X", "O"], "bio", ["B-X", ANY, "I-X", "O"]),
        (["B-X", ANY, "L-X"], "bioes", ["B-X", ANY, "E-X"]),
        ([ANY, "B-X", "O", ANY], "bilou", [ANY, "U-X", "O", ANY]),
        (["B-X", "I-X", ANY], "bilou", ["B-X", {"I-X", "L-X"}, ANY]),
        (["I-X", "O", ANY, "I-X"], "bio", ["B-X", "O", ANY, {"B-X", "I-X"}]),
        ([{"B-X", "U-X"}, ANY], "bio", ["B-X", ANY]),
    ],
)
def test_what_is_known_beside_any_stays_known(tags, scheme, expected):
    assert convert_tags(tags, scheme) == expected


@pytest.mark.parametrize("tags", [["b-per", "i-per"], ["per-B", "per-I"]])
def test_tags_in_another_spelling_are_not_taken_for_runs(tags):
    with pytest.raises(ValueError, match="Spell it 'B-per'"):
        tags_to_spans(tags)
    with pytest.raises(ValueError, match="as in 'I-per'"):
        tags_to_spans(tags, runs=True)


def test_a_whole_corpus_is_converted_a_sequence_at_a_time():
    with pytest.raises(ValueError, match="one sequence at a time"):
        convert_tags([["I-LOC", "O"], ["O"]], "bio")
