"""The loop of `explanation.py` over the features of each token."""

from libc.stdint cimport int32_t, int64_t


def contributions(batch, matrix, list columns, list names, type kind):
    """Return what each token's features add with their weights in its column of `matrix`.

    A token gets a list of ``kind(name, value, weight, score)``, by falling absolute score. `kind`
    is a named tuple, whose own constructor would take twice as long.
    """
    cdef const int64_t[::1] indptr = batch.indptr
    cdef const int32_t[::1] features = batch.indices
    cdef const double[::1] values = batch.values
    cdef const double[:, :] dense = batch.dense
    cdef const int64_t[:] first_weight = matrix.indptr.astype("i8", copy=False)
    cdef const int32_t[:] labels = matrix.indices.astype("i4", copy=False)
    cdef const double[:] weights = matrix.data
    cdef Py_ssize_t token, column, entry, feature, place
    cdef double value
    by_token = []
    for token, column in enumerate(columns):
        terms = []
        # The dense features follow the token's sparse entries, and are the last of all features.
        for entry in range(indptr[token], indptr[token + 1] + dense.shape[1]):
            if entry < indptr[token + 1]:
                feature = features[entry]
                value = 1 if values is None else values[entry]
            else:
                feature = len(names) - dense.shape[1] + entry - indptr[token + 1]
                value = dense[token, entry - indptr[token + 1]]
            for place in range(first_weight[feature], first_weight[feature + 1]):
                if labels[place] == column and value != 0 and weights[place] != 0:
                    fields = names[feature], value, weights[place], value * weights[place]
                    terms.append(tuple.__new__(kind, fields))
        terms.sort(key=size, reverse=True)
        by_token.append(terms)
    return by_token


def size(term):
    return abs(<double> term[3])
