"""A fit as one self-contained web page."""

import base64
import html
import io
from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from linzoo import display
from linzoo.assess import ppc
from linzoo.assess.loo_totals import Totals
from linzoo.checking.verdict import Verdict
from linzoo.cli.effects_table import EFFECTS_KEY, GROUP_EFFECTS_KEY, effects_table
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.explained import Variances
from linzoo.plots import residuals
from linzoo.plots.varying import VaryingTerm, varying_terms
from linzoo.plots.view import varying_columns
from linzoo.result import Fit
from linzoo.validation import interval_levels

MAX_BANDS = 4
# A factor with more levels is listed by this many of its lowest effects, and of its highest.
MAX_LEVELS, EXTREME_LEVELS = 30, 10
INFLUENTIAL_ROWS = 5
NOT_DETECTED = "A misfit that was not detected may still be there, above all with few rows."
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; overflow-wrap: anywhere; }
body { max-width: 58rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd; }
section { overflow-x: auto; }
img { max-width: 100%; display: block; margin: 1rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #eee; }
th, td { text-align: right; white-space: nowrap; }
tbody th { text-align: left; }
.checks tr > :last-child { text-align: left; white-space: normal; }
"""


def page(fit: Fit, verdict: Verdict | None = None, prob: float = display.SHOWN_PROB) -> str:
    title, *facts = display.heading(fit.solved)
    sections: dict[str, Callable[[], str]] = {
        "Summary": partial(_summary, fit, facts, prob),
        "Effects": partial(_effects, fit, prob),
    }
    if fit.solved.summary.groups:
        sections["Group effects"] = partial(_group_effects, fit, prob)
    sections |= {
        "Predictions": partial(_bands, fit, prob),
        "Posterior predictive checks": partial(_checks, fit),
        "Leave-one-out": partial(_leave_one_out, fit),
    }
    if verdict is not None:
        sections["Cross-check against NUTS"] = lambda: (
            verdict._repr_html_() + _image(verdict.plot(), "Exact densities over the draws")
        )
    body = "".join(
        f"<section><h2>{name}</h2>{_or_reason(make)}</section>" for name, make in sections.items()
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title><style>{STYLE}</style></head>"
        f"<body><h1>{html.escape(title)}</h1>{body}</body></html>"
    )


def _or_reason(make: Callable[[], str]) -> str:
    """A section that this fit cannot have, such as checks on five rows, says why."""
    try:
        return make()
    except ValueError as error:
        return f"<p>Left out. {html.escape(str(error))}</p>"


def _summary(fit: Fit, facts: list[str], prob: float) -> str:
    shares = _explained(fit, prob) if fit.posterior.noise.has_variance else []
    table = display.summary_table(fit.solved, prob)
    lines = [*facts, *shares, display.summary_key(table, prob)]
    plot = _image(fit.plot_coefficients(prob), "Coefficients with intervals")
    return display.as_html(lines, table, max_rows=None) + plot


def _explained(fit: Fit, prob: float) -> list[str]:
    variances = Variances.drawn(fit.posterior, fit.solved.summary, fit.seed)

    def line(label: str, groups: bool) -> str:
        r2 = variances.r2(prob, groups)
        return f"{label}: {r2['median']:.3f}, from {r2['lower']:.3f} to {r2['upper']:.3f}"

    if not fit.solved.summary.groups:
        return [line("R²", groups=True)]
    return [
        line("Conditional R², of the columns and the groups", groups=True),
        line("Marginal R², of the columns alone", groups=False),
    ]


def _effects(fit: Fit, prob: float) -> str:
    table, notes = effects_table(fit, (), prob)
    return display.as_html([EFFECTS_KEY, *notes], table, max_rows=None)


def _group_effects(fit: Fit, prob: float) -> str:
    plot = _image(fit.plot_group_effects(prob=prob), "Group effects with intervals")
    tables = [_levels(term, prob) for term in varying_terms(fit.solved)]
    return f"<p>{GROUP_EFFECTS_KEY}</p>{plot}{''.join(tables)}"


def _levels(term: VaryingTerm, prob: float) -> str:
    levels, caption = np.arange(term.count), f"{term.term} by {term.group}, highest first"
    if term.count > MAX_LEVELS:
        ranked = term.ranked()
        levels = np.append(ranked[:EXTREME_LEVELS], ranked[-EXTREME_LEVELS:])
        caption += (
            f": {EXTREME_LEVELS} from each end of its {term.count:,} levels. --group-effects "
            "prints them all"
        )
    values = term.table(levels, [0.5, *interval_levels(prob)])
    table = pd.DataFrame(values.T, term.factor.levels[levels], SUMMARY_COLUMNS)
    return display.as_html([f"{caption}."], table.sort_values("median", ascending=False))


def _bands(fit: Fit, prob: float) -> str:
    def band(name: str) -> str:
        return _image(fit.plot_predictive(name, prob), f"Predictions along {name}")

    columns = varying_columns(fit.solved.inputs())[:MAX_BANDS]
    images = [_or_reason(partial(band, name)) for name in columns]
    return "".join(images) or "<p>There is no column to draw predictions along.</p>"


def _leave_one_out(fit: Fit) -> str:
    score = Totals.of(fit.solved, fit.solved.rows())
    lines = [
        f"Expected log predictive density: {score.elpd:,.1f}, with a standard error of "
        f"{score.se:,.1f}. Effective parameters: {score.p:,.1f}.",
        "The most influential rows follow, counted from 0 below the header. Influence is how far "
        "leaving a row out moves its fitted value, in that value's sds. Score is how far out the "
        "row lies, in normal sds.",
    ]
    table = score.pointwise.nlargest(INFLUENTIAL_ROWS, "influence")[["influence", "score", "elpd"]]
    return display.as_html(lines, table.rename_axis(index=None, columns="Row"))


def _checks(fit: Fit) -> str:
    found, tested = ppc.checked(fit.solved, fit.solved.rows(), {})
    checks = found.copy()
    checks["flagged"] = checks["flagged"].map({True: "yes", False: "no"})
    checks["p_value"] = checks["p_value"].map(_p_value, na_action="ignore")
    table = checks.to_html(float_format="{:.3f}".format, na_rep="", border=0, classes="checks")
    plot = partial(residuals.panel, fit.solved, found, tested)
    panel = _or_reason(lambda: _image(plot(), "Residual plots for each check"))
    return f"{table}<p>{NOT_DETECTED}</p>{panel}"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _image(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    # `savefig` would draw it twice, the first time only to lay it out.
    figure.set_dpi(150)
    FigureCanvasAgg(figure).print_png(buffer)  # type: ignore[no-untyped-call]
    width = round(90 * figure.get_figwidth())
    plt.close(figure)
    data = base64.b64encode(buffer.getvalue()).decode()
    return (
        f'<img alt="{html.escape(description)}" width="{width}" src="data:image/png;base64,{data}">'
    )
