import os
import subprocess
import sys

from ..support import ROOT

SCRIPT = """
import sys, torch
model, x = torch.nn.Conv2d(3, 4, 3), torch.randn(2, 3, 8, 8)
torch.testing.assert_close(torch.compile(model, backend="numbakernels")(x), model(x))
print(sys.modules["numbakernels.torch"].__file__)
"""


def test_the_backend_is_found_by_its_name_from_a_wheel(tmp_path):
    """The path has no C++ compiler. The installed wheel comes first, and hides the editable install's metadata."""
    pip = sys.executable, "-m", "pip", "--quiet"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": ""}
    found = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True)
    assert found.startswith(str(tmp_path / "site"))
