"""Saved posteriors, with their models declared again."""

from bayes_sysid import storage
from bayes_sysid.models.fir import FIR
from bayes_sysid.models.modes import Modes
from bayes_sysid.models.polynomial import AR, ARMA, ARMAX, ARX, BJ, OE, Polynomial
from bayes_sysid.models.statespace import StateSpace
from bayes_sysid.result import Posterior
from bayes_sysid.selection.identify import Identify
from bayes_sysid.support import PathLike

_MODELS = (AR, ARMA, ARMAX, ARX, BJ, FIR, OE, Identify, Modes, Polynomial, StateSpace)


def load(path: PathLike) -> Posterior:
    """Read a posterior that `Posterior.save` wrote. No code from the file is run, and the file is not kept open.

    It gives the same responses, predictions, summary and validation as the one that was saved.

    Raises
    ------
    DataError
        If the file is damaged, holds something else, or is of a newer format.
    OSError
        If it is missing or cannot be opened.

    Examples
    --------
    >>> post = bs.OE(nb=2, nf=2, nk=2).fit(bs.study.example(), method="pem")
    >>> bs.load(post.save("heater.nc")).summary() == post.summary()
    True
    """
    return Posterior(storage.read(path, _MODELS))
