"""Time of each kind of fit: python -m tests.benchmarks.speed."""

import time
import warnings

import numpy as np

import bayes_sysid as bs
from tests.benchmarks.timing import megabytes, seconds
from tests.plants import record


def five_inputs(samples=5000):
    parts = [record(seed, samples, f=[1, -pole]) for seed, pole in enumerate([0.9, 0.93, 0.95, 0.96, 0.97])]
    return bs.Data(u=np.column_stack([part.u for part in parts]), y=sum(part.y for part in parts))


def main():
    warnings.simplefilter("ignore", bs.ModelWarning)
    _, data = bs.study.Scenario(plant=6, samples=500, input=bs.study.low_pass).draw(0)
    long, wide = record(samples=10**7), five_inputs()
    plain = {"nk": 1, "noise": bs.noise.White()}
    fir, oe = bs.FIR(nb=100, offset=False, **plain), bs.OE(nb=2, nf=2, offset=False, **plain)
    work = {
        "FIR, evidence": lambda: fir.fit(data, "evidence").impulse(101).mean,
        "FIR": lambda: fir.fit(data).impulse(101).mean,
        "FIR, nothing given": lambda: bs.FIR().fit(data).impulse(101).mean,
        "OE, pem": lambda: oe.fit(data, "pem"),
        "BJ, pem": lambda: bs.BJ(nb=2, nc=1, nd=1, nf=2, nk=1, offset=False).fit(data, "pem"),
        "OE": lambda: oe.fit(data).impulse(101).mean,
        "OE, noise open": lambda: oe.replace(noise=None).fit(data).impulse(101).mean,
        "identify": lambda: bs.identify(data, progressbar=False).impulse(101).mean,
        "FIR, nb = 200, N = 1e7": lambda: bs.FIR(nb=200, offset=False, **plain).fit(long).impulse(201).mean,
    }
    for name, call in work.items():
        print(f"{name:40}{seconds(call, 5):10.3f} s")
    print(f"{'  its peak memory, for 160 MB of data':40}{megabytes(call):10.0f} MB")
    print(f"{'FIR, 5 inputs, nb = 200, N = 5000':40}{seconds(lambda: bs.FIR(nb=200, **plain).fit(wide), 1):10.3f} s")

    fir.sample(data, draws=50, tune=50, random_seed=0, progressbar=False)
    start = time.perf_counter()
    post = fir.sample(data, random_seed=1, progressbar=False)
    post.impulse(101).interval()
    print(
        f"{'FIR, sample':40}{time.perf_counter() - start:10.3f} s, {post.diagnostics['ess_bulk']:.0f} effective draws"
    )


if __name__ == "__main__":
    main()
