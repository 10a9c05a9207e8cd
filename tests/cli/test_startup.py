import subprocess
import sys
from importlib.metadata import version

SCRIPT = """
import gc, sys
from lossproof.cli.startup import while_importing

assert while_importing("sklearn.metrics", lambda: 7) == 7
assert gc.isenabled() and "scipy.stats._stats_py" not in sys.modules

from sklearn import metrics, preprocessing  # both call scipy.stats below
assert metrics.label_ranking_average_precision_score([[1, 0, 0]], [[0.5, 1, 0]]) == 0.5
normal = preprocessing.QuantileTransformer(n_quantiles=3, output_distribution="normal")
assert normal.fit_transform([[1], [2], [3]])[1] == 0
import scipy.stats
assert scipy.stats.norm.cdf(0) == 0.5
"""


def test_scipy_stats_is_put_off_and_still_works():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_the_version_is_shown():
    shown = subprocess.check_output([sys.executable, "-m", "lossproof", "--version"], text=True)
    assert shown == f"lossproof {version('lossproof')}\n"
