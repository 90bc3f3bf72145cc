"""A fit as one self-contained web page."""

import base64
import html
import io
from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from linzoo import display
from linzoo.checking.verdict import Verdict
from linzoo.plots.band import numeric_columns
from linzoo.result import Fit

MAX_BANDS = 4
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


def page(fit: Fit, verdict: Verdict | None = None) -> str:
    title, *facts = display.heading(fit.solved)
    table = fit.summary()
    summary = display.as_html([*facts, display.summary_key(table)], table, max_rows=None)
    sections: dict[str, Callable[[], str]] = {
        "Summary": lambda: summary + _image(fit.plot_coefficients(), "Coefficients with intervals"),
        "Predictions": partial(_bands, fit),
        "Posterior predictive checks": partial(_checks, fit),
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


def _bands(fit: Fit) -> str:
    columns = numeric_columns(fit.solved, fit.rows())[:MAX_BANDS]
    images = [_image(fit.plot_predictive(name), f"Predictions along {name}") for name in columns]
    return "".join(images) or "<p>There is no numeric column to draw a band along.</p>"


def _checks(fit: Fit) -> str:
    checks = fit.ppc()
    checks["flagged"] = checks["flagged"].map({True: "yes", False: "no"})
    table = checks.to_html(float_format="{:.3f}".format, na_rep="", border=0, classes="checks")
    panel = _or_reason(lambda: _image(fit.plot_ppc(), "Residual plots for each check"))
    return f"{table}<p>{NOT_DETECTED}</p>{panel}"


def _image(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    width = round(90 * figure.get_figwidth())
    plt.close(figure)
    data = base64.b64encode(buffer.getvalue()).decode()
    return (
        f'<img alt="{html.escape(description)}" width="{width}" src="data:image/png;base64,{data}">'
    )
