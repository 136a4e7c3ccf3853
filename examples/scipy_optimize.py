"""SciPy's L-BFGS and Newton-CG on minigrad's derivatives: logistic regression.

The data is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, which ships
with scikit-learn.
"""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import minigrad as mg
import minigrad.nn.functional as F

X, labels = load_breast_cancer(return_X_y=True)
X = scale(X)


def objective(w):
    return F.binary_cross_entropy_with_logits(X @ w, labels, reduction="sum") + w @ w / 2


def hessian_times(w, v):
    return mg.hvp(objective, w, v)


both, start = mg.value_and_grad(objective), np.zeros(X.shape[1])
results = {
    "L-BFGS": minimize(both, start, jac=True, method="L-BFGS-B", tol=1e-14),
    "Newton-CG": minimize(both, start, jac=True, hessp=hessian_times, method="Newton-CG", tol=1e-9),
}

peer = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-12).fit(X, labels)
for name, result in results.items():
    print(f"{name:<13} objective {result.fun:.9f} after {result.nit} iterations")
print(f"scikit-learn  objective {objective(peer.coef_[0]):.9f}")
