"""The command ``skcrf demo``."""

import time
from argparse import Namespace

from skcrf import SpanTagger, metrics
from skcrf.cli._streams import writing
from skcrf.datasets import make_address_texts

_N_TRAIN = 2000
_N_TEST = 500


@writing()
def demo(options: Namespace) -> None:
    texts, spans = make_address_texts(_N_TRAIN + _N_TEST, random_state=0)
    print("The data are generated: made-up postal addresses, which are easier than real ones.")
    print(f"Each is a raw string with the offsets of its fields:\n\n  {texts[0]!r}\n  {spans[0]}\n")

    started = time.perf_counter()
    tagger = SpanTagger().fit(texts[:_N_TRAIN], spans[:_N_TRAIN])
    print(f"Trained on {_N_TRAIN} addresses in {time.perf_counter() - started:.2f} s.\n")

    predicted = tagger.predict(texts[_N_TRAIN:])
    print(f"Whole fields found in {_N_TEST} held-out addresses:\n")
    print(metrics.entity_classification_report(spans[_N_TRAIN:], predicted))

    text = texts[_N_TRAIN]
    true_types = {span[:2]: span[2] for span in spans[_N_TRAIN]}
    print(f"The first held-out address is {text!r}:\n")
    print(f"  {'field':<24}{'true':<12}{'predicted':<12}probability")
    for start, stop, kind, probability in predicted[0]:
        true = true_types.get((start, stop), "-")
        print(f"  {text[start:stop]:<24}{true:<12}{kind:<12}{probability:.3f}")
