"""The hidden Markov model.

The fitted model is in `model`, `emissions`, `pieces` and `scoring`. Those import no SciPy until
they need it, and know nothing of training. `counting` trains on labelled data. It counts what
happened under each label, and `estimation` and `peaks` turn such counts into probabilities.
`baum_welch` does so with expected counts, and `training` chooses between the two. `textbook` takes
given probabilities.
"""
