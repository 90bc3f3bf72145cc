"""Run whichever of the three layers apply."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from linzoo.checking.draws.judging import judge
from linzoo.checking.regression import Regression
from linzoo.checking.variables import Names, find_sources
from linzoo.checking.verdict import Verdict
from linzoo.estimates.solved import Solved
from linzoo.mcmc.settings import Settings
from linzoo.mcmc.traces import Trace


def crosscheck(
    solved: Solved, idata: Any, model: Any, names: Names, data: Any, given: Mapping[str, Any]
) -> Verdict:
    settings = Settings.of(given, solved.seed)
    solved.posterior.require_noise("posterior to check")
    if solved.needs:
        solved, data = solved.holding(data), None
    # A PyMC model is known by this attribute, so that draws alone are judged without loading PyMC.
    if hasattr(idata, "free_RVs"):
        idata, model = model, idata
    if idata is not None and model is None:
        trace = Trace(idata)
        sources = find_sources(solved.parameters, trace, names, "The draws have")
        return judge(Regression(solved, trace, sources, settings.seed)).verdict

    from linzoo.checking.sampling import Sampler
    from linzoo.checking.with_model import check_model
    from linzoo.mcmc import templates
    from linzoo.mcmc.density import Density

    if model is None:
        run = partial(templates.sample, solved, solved.rows(data))
        sampler = Sampler(run, given, solved.seed)
    else:
        sampler = Sampler.of(Density(model), given, solved.seed)
    return check_model(solved, idata, sampler, names)
