"""Solvers. They see ``value_and_gradient(w)``, and know nothing of CRFs."""
