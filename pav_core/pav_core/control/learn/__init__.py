"""The selector `learn`: it draws a candidate for each episode, and moves towards those that measure best.

A candidate is a way to choose horizons: a fixed horizon, or a verifier at one operating point.

    ledger       the counted episodes of one task, as arrays, read from the bags
    candidates   the fixed horizons within reach, and the verifiers' operating points
    belief       a posterior over each candidate's chance of success
    standing     which candidate leads, and whether the search is over
    allocation   each candidate's chance in the next draw
    advice       the verdict in words, and each candidate's record
    verifiers    the verifiers that lie beside the bags
    trainer      their training, in the background
    course       all of these for one task
    learner      the draws, for one folder of bags
    selector     the learner as a `Selector`
    freezing     the leaders as a verifier folder

The belief only steers. `deploy` comes from `pav_core.control.verdict`, which assumes no model.
"""
