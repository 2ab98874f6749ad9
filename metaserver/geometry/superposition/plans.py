"""How hard to search."""

import numpy as np

F = np.float32
D = dict(
    levels=[(1, 1), (0.5, 3), (0.25, 6), (0.125, 10), (0.05, 12)],
    radii=[3.5],
    rexp=0.0,
    scales=[1.2, 3, 7],
    like=2.9,
    pen=0.7,
    beads=32,
    bmin=3,
    bmax=8,
    rounds=4,
    w0=2.0,
    w1=1.1,
    wp=2,
    hard=100.0,
    edge=0.05,
    ws=1.0,
    h0=1.0,
    e0=1.0,
    lanes=[
        (0.5, 1, 0),
        (1, 1, 0),
        (2, 1, 0),
        (2.236, 0, 0),
        (1, 1, 0),
        (2, 1, 0),
        (4, 1, 1),
        (-1, 0, 1),
        (3.5, 1, 1),
        (2, 1, 1),
        (4, 1, 1),
        (8, 1, 2),
        (-1, 0, 2),
        (8, 1, 2),
        (4, 1, 2),
        (8, 1, 2),
    ],
)


def plan(**k):
    p = {**D, **k}
    w = np.array([(f, (i / (n - 1) if n > 1 else 0.5)) for f, n in p["levels"] for i in range(n)], F).T.copy()
    assert w.shape[1] % 16 == 0
    radii = (np.array(p["radii"], F)[:, None] * (w[0] * 4) ** p["rexp"]) ** 2
    sc = np.array([*np.square(p["scales"]), p["like"], p["pen"], p["beads"], p["bmin"], p["bmax"]], F)
    r, h, pk = np.array(p["lanes"]).T
    R = p["rounds"]
    t = (np.linspace(1, 0, R) ** p["wp"])[:, None]
    wid = np.where(h > 0, p["w1"] + (p["w0"] - p["w1"]) * t, 1 + (p["ws"] - 1) * t)
    return (
        w,
        radii.astype(F),
        sc,
        pk.astype(np.intp),
        (r * abs(r) * wid).astype(F),
        (h * p["hard"] * p["h0"] ** t).astype(F),
        (p["edge"] * p["e0"] ** t + 0 * h).astype(F),
    )


QUICK = plan(rounds=6, pen=1, levels=[(1, 1), (0.5, 3), (0.25, 7), (0.125, 13), (0.04, 24)])
THOROUGH = plan(
    rounds=20,
    pen=0.9,
    levels=[(1, 1), (0.5, 7), (0.25, 16), (0.125, 40), (0.01, 64)],
    lanes=D["lanes"] * 4,
    bmax=4,
)
