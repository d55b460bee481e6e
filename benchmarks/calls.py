"""The speed of each public call, on a small and a large input, beside the plain call of its kind.

SKCRF_DATA=... python -m benchmarks.calls [--release RELEASE] [NAME ...]

A NAME selects the calls whose "group: call" contains it. RELEASE is a built checkout of 0.2.0, or a
Python that has it. A call marked with + is newer than that.

The input is CoNLL-2002 Spanish, as `forms.py` gives it. Times are processor times, on one thread if
OMP_NUM_THREADS is 1. A quick call is repeated, and its least time counts. A command's time includes
starting Python. Factor graphs, pretrained vectors and Dask have benchmarks of their own.
"""

import argparse
import compileall
import gc
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import skcrf
from benchmarks.forms import Forms, held_out
from benchmarks.measure import in_fresh_process, in_release
from skcrf import CRFClassifier, datasets, metrics

MOST_ROUNDS = 3
ENOUGH_SECONDS = 0.3  # After so long, a call is not repeated.
ROUGH = 1.1  # A rough model's objective is at most so many times the least.

Call = Callable[[Forms], Callable[[], object]]  # It prepares, and returns what is to be timed.
Speeds = dict[tuple[str, str], list[float]]  # by group and call: tokens a second for each size


class Group(NamedTuple):
    """Calls on inputs of the same sizes, in sentences. The first call is the plain one."""

    sizes: tuple[int, int]
    calls: dict[str, Call]


def fit(model: str) -> Call:
    return lambda d: partial(d.untrained(model).fit, d.X_of(model), d.y_of(model))


def rough_fit(solver: str) -> Call:
    def model(n_iterations: int) -> CRFClassifier:
        return CRFClassifier(solver=solver, max_iter=n_iterations, random_state=0)

    @cache
    def fewest_iterations(n_sentences: int, folder: Path) -> int:
        d = held_out(n_sentences, folder)
        goal = ROUGH * CRFClassifier().fit(d.dicts, d.y).objective_
        n = 1
        while model(n).fit(d.dicts, d.y).objective_ > goal:
            n += 1 + n // 3
        return n

    return lambda d: partial(model(fewest_iterations(len(d.y), d.folder)).fit, d.dicts, d.y)


def partial_fit_words(d: Forms) -> Callable[[], object]:
    featurizer, crf = d.model("full, words")
    return lambda: crf.partial_fit(featurizer.transform(d.words), d.y)


def ask(model: str, method: str = "predict", *forms: str, **options: Any) -> Call:
    """Call a trained model's method with its X, and then with these other forms."""

    def prepare(d: Forms) -> Callable[[], object]:
        others = [getattr(d, form) for form in forms]
        return partial(getattr(d.model(model), method), d.X_of(model), *others, **options)

    return prepare


def each(function: Callable[..., object], *inputs: Any) -> Callable[[], object]:
    def call() -> None:
        for arguments in zip(*inputs, strict=True):
            function(*arguments)

    return call


def ask_each(model: str, method: str = "predict", **options: Any) -> Call:
    return lambda d: each(
        partial(getattr(d.model(model), method), **options), [[x] for x in d.X_of(model)]
    )


def tag_long_text(**decision: Any) -> Call:
    return lambda d: partial(d.model("text").set_params(**decision).predict, ["\n".join(d.texts)])


def read(reader: str, suffix: str) -> Call:
    return lambda d: partial(getattr(datasets, reader), d.file(suffix))


def write(tool: str) -> Call:
    return lambda d: partial(
        datasets.write_annotations,
        Path(mkdtemp(dir=d.folder), "out"),
        d.texts,
        d.spans,
        format=tool,
    )


def score(metric: str) -> Call:
    return lambda d: partial(getattr(metrics, metric), d.y, d.wrong_y)


def seqeval(metric: str) -> Call:
    def prepare(d: Forms) -> Callable[[], object]:
        import seqeval.metrics

        return partial(getattr(seqeval.metrics, metric), d.y, d.wrong_y)

    return prepare


def command(*words: str | Path) -> Callable[[], object]:
    program = "import sys; from skcrf.cli import main; sys.exit(main())"
    environment = os.environ | {"PYTHONPATH": str(Path(skcrf.__file__).parents[1])}
    line = [sys.executable, "-P", "-c", program, *words]
    quiet = subprocess.DEVNULL
    return partial(subprocess.run, line, stdout=quiet, stderr=quiet, env=environment, check=True)


def train(suffix: str) -> Call:
    return lambda d: command("train", d.file(suffix), "-o", d.folder / "trained.skcrf")


def run(verb: str, model: str, suffix: str, *options: str) -> Call:
    return lambda d: command(verb, d.saved(model), d.file(suffix), *options)


FITTING = 50, 1000
PREDICTION = 50, 2000
FILES = 50, 8000

GROUPS = {
    "fit, dicts": Group(FITTING, {
        "plain": fit("dicts"),
        "c1=c2=0.1": fit("L1"),
        "constraints": fit("constraints"),
        "all edge features": fit("edges"),
        "edge features of one key": fit("one edge key"),
        "order=2": fit("order=2"),
        "class weights": fit("class weights"),
        "partial labels": fit("partial labels"),
        "sgd": fit("sgd"),
        "CRFClassifierCV, 2 folds and 2 penalties": fit("CV"),
        "MEMM": fit("MEMM"),
        "hidden CRF": fit("hidden"),
        "graph CRF": fit("graph"),
        "HMM": fit("HMM"),
    }),
    "fit, a rough model": Group(FITTING, {
        "lbfgs": rough_fit("lbfgs"),
        "sgd": rough_fit("sgd"),
    }),
    "fit, 10 and 100 sentences": Group((10, 100), {
        "plain": fit("dicts"),
        "partial_fit on a full model": ask("full, dicts", "partial_fit", "y"),
        "partial_fit on a full model of words": partial_fit_words,
    }),
    "fit, words": Group(FITTING, {
        "plain": fit("words"),
        "gazetteers": fit("gazetteers"),
        "raw text": fit("text"),
        "patterns and blanks +": fit("patterns"),
        "nested spans +": fit("nested"),
        "calibrate +": ask("text", "calibrate", "spans"),
        "skcrf train, CoNLL": train("conll"),
        "skcrf train, annotations": train("jsonl"),
    }),
    "fit, 50 floats": Group(FITTING, {
        "arrays": fit("arrays"),
        "DataFrames": fit("frames"),
        "TableClassifier +": fit("table"),
        "WindowFeatures +": fit("windows"),
        "TokenScores": fit("token scores"),
        "stacked +": fit("stacked"),
        "HMM": fit("Gaussian HMM"),
        "Baum-Welch, half the labels +": fit("Baum-Welch"),
        "Boltzmann machine, a row for each sentence": fit("Boltzmann"),
    }),
    "predict, dicts": Group(PREDICTION, {
        "plain": ask("dicts"),
        "predict_proba": ask("dicts", "predict_proba"),
        "predict_spans": ask("dicts", "predict_spans"),
        "threshold": ask("dicts", "predict_spans", threshold=0.3),
        "at_most_once": ask("dicts", at_most_once=["PER"]),
        "known": lambda d: partial(d.model("dicts").predict, d.dicts, known=d.partial_y),
        "predict_nbest, 5": ask("dicts", "predict_nbest", n=5),
        "sample, 5": ask("dicts", "sample", n_samples=5, random_state=0),
        "entropy": ask("dicts", "entropy"),
        "log_likelihood": ask("dicts", "log_likelihood", "y"),
        "score": ask("dicts", "score", "y"),
        "edge features of one key": ask("one edge key"),
        "order=2": ask("order=2"),
        "MEMM": ask("MEMM"),
        "graph CRF": ask("graph"),
        "HMM": ask("HMM"),
    }),
    "predict, one sentence a call": Group((50, 500), {
        "plain": ask_each("dicts"),
        "predict_spans": ask_each("dicts", "predict_spans"),
        "threshold": ask_each("dicts", "predict_spans", threshold=0.3),
        "words": ask_each("words"),
        "HMM": ask_each("HMM"),
        "HMM, 50 floats": ask_each("Gaussian HMM"),
        "explain": lambda d: each(d.model("dicts").explain, d.dicts),
        "explain the true labels": lambda d: each(d.model("dicts").explain, d.dicts, d.y),
    }),
    "predict, words": Group(PREDICTION, {
        "plain": ask("words"),
        "Tagger, with opening": lambda d: partial(open_and_tag, d.saved("words"), d.words),
        "gazetteers": ask("gazetteers"),
        "raw text": ask("text"),
        "one long text": tag_long_text(),
        "one long text, threshold": tag_long_text(threshold=0.01),
        "one long text, at_most_once": tag_long_text(at_most_once=True),
        "patterns and blanks +": ask("patterns"),
        "nested spans +": ask("nested"),
        "known spans +": lambda d: partial(d.model("text").predict, d.texts, known=d.known_spans),
        "predict_proba of texts +": ask("text", "predict_proba"),
    }),
    "predict, 50 floats": Group(PREDICTION, {
        "arrays": ask("arrays"),
        "DataFrames": ask("frames"),
        "TableClassifier +": ask("table"),
        "WindowFeatures +": ask("windows"),
        "stacked +": ask("stacked"),
        "HMM": ask("Gaussian HMM"),
    }),
    "commands": Group(FILES, {
        "predict, in Python": ask("words"),
        "skcrf tag, CoNLL": run("tag", "words", "conll"),
        "skcrf tag, CoNLL-U": run("tag", "words", "conllu"),
        "skcrf tag, text": run("tag", "text", "txt"),
        "skcrf evaluate, CoNLL": run("evaluate", "words", "conll"),
        "skcrf evaluate, annotations": run("evaluate", "text", "jsonl"),
    }),
    "files": Group(FILES, {
        "split alone": lambda d: partial(split_lines, d.file("conll")),
        "read_conll": read("read_conll", "conll"),
        "read_conllu": read("read_conllu", "conllu"),
        "read_crfsuite": read("read_crfsuite", "crfsuite"),
        "read_tagged": read("read_tagged", "tagged"),
        "read_annotations": read("read_annotations", "jsonl"),
        "read_records +": read("read_records", "records.jsonl"),
        "from_frame": lambda d: partial(datasets.from_frame, d.word_table, by="id", label="tag"),
        "write_annotations, doccano +": write("doccano"),
        "write_annotations, brat +": write("brat"),
    }),
    "metrics": Group(FILES, {
        "seqeval's f1_score +": seqeval("f1_score"),
        "entity_f1_score": score("entity_f1_score"),
        "entity_confusion_matrix": score("entity_confusion_matrix"),
        "entity_errors": score("entity_errors"),
        "flat_accuracy_score": score("flat_accuracy_score"),
    }),
    "metrics, reports": Group(FILES, {
        "seqeval's classification_report +": seqeval("classification_report"),
        "entity_classification_report": score("entity_classification_report"),
        "flat_classification_report": score("flat_classification_report"),
    }),
}  # fmt: skip


def open_and_tag(path: Path, words: list[list[str]]) -> object:
    return skcrf.Tagger(path).predict(words)


def split_lines(path: Path) -> object:
    return [line.split() for line in path.read_text("utf-8").splitlines()]


def processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def speed(call: Call, n_sentences: int, folder: Path) -> float:
    """Return the tokens a second of the quickest round. Each has new input and a new model."""
    times: list[float] = []
    while len(times) < MOST_ROUNDS and sum(times) < ENOUGH_SECONDS:
        forms = held_out(n_sentences, folder)
        timed = call(forms)
        # The collector would otherwise walk the corpus, and all that was prepared, during the call.
        gc.collect()
        gc.freeze()
        start = processor_time()
        timed()
        times.append(processor_time() - start)
    return forms.n_tokens / min(times)


def measure(chosen: list[tuple[str, str]]) -> Speeds:
    warnings.simplefilter("ignore")  # A rough fit has not converged, and some spans fit no tokens.
    compileall.compile_dir(Path(skcrf.__file__).parent, quiet=1)  # An installation does this too.
    speeds = {}
    with TemporaryDirectory() as folder:
        for title, name in chosen:
            start = processor_time()
            sizes, calls = GROUPS[title]
            speeds[title, name] = [speed(calls[name], size, Path(folder)) for size in sizes]
            print(f"{title}: {name}, {processor_time() - start:.1f} s", file=sys.stderr)
    return speeds


def plain_call(title: str) -> tuple[str, str]:
    return title, next(iter(GROUPS[title].calls))


def choose(names: list[str]) -> list[tuple[str, str]]:
    """Return the calls that have any of these names, with the plain call of their group."""
    chosen = []
    for title, group in GROUPS.items():
        for call in group.calls:
            if any(name in f"{title}: {call}" for name in names):
                chosen += [plain_call(title), (title, call)]
    return list(dict.fromkeys(chosen))


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def ratios(speeds: list[float], others: list[float]) -> str:
    pairs = zip(speeds, others, strict=True)
    return " / ".join(f"{figure(own / other)}×" for own, other in pairs)


def table(speeds: Speeds, released: Speeds) -> str:
    header = ["group", "call", "thousand tokens a second", "speed beside the group's first"]
    header += ["speed-up over the release"] if released else []
    rows = [header, ["---"] * len(header)]
    for (title, name), own in speeds.items():
        is_first = (title, name) == plain_call(title)
        row = [title if is_first else "", name, " / ".join(figure(value / 1000) for value in own)]
        row.append("" if is_first else ratios(own, speeds[plain_call(title)]))
        if released:
            row.append(ratios(own, released[title, name]) if (title, name) in released else "")
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.calls",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--release", type=Path)
    options = parser.parse_args()
    for name in options.names:
        if not choose([name]):
            parser.error(f"No call has {name!r} in its name.")
    chosen = choose(options.names or [""])
    speeds = in_fresh_process(measure, chosen)
    released = {}
    if options.release:
        shared = [(title, name) for title, name in chosen if not name.endswith("+")]
        released = in_release(options.release, measure, shared)
    print("Each cell has the small input / the large one.\n")
    print(table(speeds, released))


if __name__ == "__main__":
    # The other processes find the functions by the module's name, which `__main__` is not.
    from benchmarks import calls

    calls.main()
