import subprocess
import sys
from importlib.metadata import version


def test_the_version_is_shown():
    shown = subprocess.check_output([sys.executable, "-m", "lossproof", "--version"], text=True)
    assert shown == f"lossproof {version('lossproof')}\n"
