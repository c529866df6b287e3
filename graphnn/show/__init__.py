"""Formulas, derivations, diagrams and plots."""
