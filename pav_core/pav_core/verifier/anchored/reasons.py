"""One decision in plain words."""

from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.phases import PHASES
from pav_core.verifier.anchored.staleness import CALM_AGE, QUERY


def reason(table: CostTable, horizon: int, price: float) -> str:
    """Why `table`, which holds one query, gives this horizon at this price."""
    at, baseline = table.stops, table.baseline
    if not price:
        return f"The operating point is 0, so the baseline of {horizon} steps runs."
    if table.allowed[0, 0].sum() <= 1:
        return f"The rollouts tried no other horizon here, so the baseline of {horizon} steps runs."
    leg = int(at.candidates.searchsorted(horizon))
    if horizon > baseline:
        if table.revised[0, 0, leg] < table.settings.calm:
            return f"A fresh query is expected to change little during the next {horizon} steps."
        block = baseline // table.stride
        if (risk := baseline * table.hazards[0, QUERY, block]) > price:
            where = _where(table, slice(QUERY, None), block)
            return (
                f"It runs {horizon} steps: a query after {baseline} would itself risk {_points(risk)}{where}."
            )
        cost = table.staleness_costs[0, 0, leg]
        return f"It runs {horizon} steps, because the ageing plan risks only {_points(cost)}."
    if leg + 1 == len(at.candidates):
        return f"It runs all {horizon} steps, because an earlier query would not pay for itself."
    where = _where(table, slice(CALM_AGE), at.blocks[leg + 1])
    return f"It looks again after {horizon} steps, because an older plan would risk success{where}."


def _where(table: CostTable, kinds: slice, block: int) -> str:
    phase = (table.coefficients[kinds].sum(axis=0) * table.phases[0, :, block]).argmax()
    return f" {PHASES[phase]}" if phase else ""


def _points(chance: float) -> str:
    return f"{100 * chance:.1f} points of success"
