import os
import sys

import pytest

from pav_core.policies.registry import open_policy

FILES = {
    "policy.py": '''"""Mine."""
import os
from pathlib import Path
from fingerprinted_network import run
EXTRA = os.environ["EXTRA_WEIGHTS"]
def act(observation):
    return run(Path(__file__).with_name(f"{observation}.safetensors"), "checkpoint")
other = act
''',
    "fingerprinted_network.py": "def run(*files):\n    return 1, 'head.npz'\n",
    "lift.safetensors": "1",
    "head.npz": "2",
    "checkpoint/model.pt": "3",
    "elsewhere/extra.pt": "4",
}


@pytest.fixture
def fingerprint(tmp_path_factory, monkeypatch):
    """Of a policy that is laid out anew, in another folder each time."""

    def find(changes=None, name="act", inside=False):
        folder = tmp_path_factory.mktemp("policy")
        for file, text in (FILES | (changes or {})).items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(text.encode())
        with monkeypatch.context() as patch:
            patch.setenv("EXTRA_WEIGHTS", str(folder / "elsewhere/extra.pt"))
            patch.setattr(sys, "path", sys.path.copy())
            patch.chdir(folder if inside else folder.parent)
            found = open_policy(f"python:{os.path.relpath(folder / 'policy.py')}:{name}").info.fingerprint
        for module in ("policy", "fingerprinted_network"):
            sys.modules.pop(module, None)
        return found

    return find


def test_folders_comments_line_ends_and_other_files_do_not_count(fingerprint):
    reworded = "\ufeff# Tidied.\n" + FILES["policy.py"].replace("Mine", "Ours").replace("\n", "\r\n")
    beside = {"results.npz": "5", "notes.py": "6", "checkpoint/log.txt": "7"}
    assert fingerprint() == fingerprint(inside=True) == fingerprint({"policy.py": reworded} | beside)


def test_code_weights_and_the_functions_name_count(fingerprint):
    found = [fingerprint({file: f"{text}\n0 + 0"}) for file, text in FILES.items()]
    assert len({*found, fingerprint(), fingerprint(name="other")}) == len(FILES) + 2


def test_a_policy_may_name_itself(fingerprint):
    assert fingerprint({"policy.py": FILES["policy.py"] + "fingerprint = 'run 7'"}) == "run 7"
