"""The two accuracies, for the `scoring` parameter of a search."""

from skcrf.metrics import get_scorer

flat_accuracy = get_scorer("flat_accuracy")
sequence_accuracy = get_scorer("sequence_accuracy")
