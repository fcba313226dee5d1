"""The anchored recipe: start from the baseline, and leave it where the rollouts give a reason.

Each task has a model of its own. A few hundred labels cannot train a network, but they can weigh a few dozen
coefficients, so everything else is learnt without labels. A chunk is divided into blocks k = 1 ... K.

1. Features (`verifier/features.py`). Gaussian kernel features of the context, the state and the chunk.

2. Phase features (`phases.py`, `motion.py`). Ridge regressions predict where each block leads: phi[p, k] in
   [0, 1] says how far block k lies in phase p, such as "at the very end" or "where the plan is slow".

3. Plan revision (`revision.py`). Each query shows how much it changed the plan before it. A regression forest
   predicts that for each block, as g[k] from 0 (a fresh query would change nothing) to 1. Where many
   episodes fail, a small revision may be what matters, so g is 1 everywhere and the outcomes alone decide.

4. Staleness (`staleness.py`). Take a step that is a steps and a displacement d past its query, and let G be
   the largest g since that query. With the baseline b, and up to constant factors, its staleness is

       s = (G log(1 + 2 a / b),  G a / b,  G log(1 + d),  (1 - G) a / b).

   A query is a fifth kind of staleness, because a fresh plan can hesitate or change its mind.

5. Hazard model (`hazard.py`). The covariate x[j, p] of an episode is its mean staleness of kind j in phase p.
   A Bayesian logistic regression fits

       logit P(success) = level - sum over j, p of w[j, p] x[j, p],    with w >= 0.

   The posterior mean slope of P(success) gives the hazard coefficients c[j, p]: the chance of success that
   one unit of staleness costs.

6. Choice (`cost_table.py`). Dynamic programming places the queries along the chunk that minimise

       sum over steps of  sum over j, p of c[j, p] phi[p, k] s[j]  +  price * (number of queries),

   and the first of them is the horizon. The price is the operating point; at 0 the baseline runs.

7. Recommended price (`replay.py`, `training.py`). An off-policy replay along the recorded paths forecasts the
   success and the queries at each price. The forecast only says which price is worth measuring first.

`settings.py` holds the constants. `model.py` is the recipe as the rest of PAV meets it.
"""
