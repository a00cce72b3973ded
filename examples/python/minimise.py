"""SciPy fits a damped oscillation, with a loss in Nablam and its gradient by Nablam."""

import numpy as np
import scipy.optimize

import nablam

model = nablam.compile("""
let predict p t = p.(0) * exp (-p.(1) * t) * cos (p.(2) * t)

let loss p times values =
  let misses = Array.map2 (fun t y -> predict p t - y) times values in
  dot misses misses
""")

times = np.linspace(0, 5, 40)
values = 2.0 * np.exp(-0.4 * times) * np.cos(3.0 * times)
found = scipy.optimize.minimize(nablam.value_and_grad(model.loss), [1.0, 1.0, 2.5], args=(times, values), jac=True)
print("amplitude {:.3f}, damping {:.3f}, frequency {:.3f}".format(*found.x))
