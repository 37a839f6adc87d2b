"""tests/run.py counts honestly: nothing that did not run and pass is reported as passed."""

import shutil
import subprocess
import sys

from tests.support import ROOT, Case

SAMPLES = """
import os, unittest
class Mixed(unittest.TestCase):
    def test_good(self): pass
    def test_skipped(self): self.skipTest("no widget")
    def test_two_bad_parts(self):
        for part in range(3):
            with self.subTest(part): self.assertEqual(part, 2)
class Vanishes(unittest.TestCase):
    def test_exit(self): os._exit(0)
class BadFixture(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no fixture")
    def test_one(self): pass
@unittest.skip("no widget")
class Skipped(unittest.TestCase):
    def test_one(self): pass
"""


class Runner(Case):
    def assert_ends(self, words, code, ending):
        done = subprocess.run([sys.executable, self.folder / "tests/run.py", *words], capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stdout.splitlines()[-1]), (code, ending), done.stdout)
        return done.stdout

    def test_every_outcome_is_counted(self):
        tests = self.folder / "tests"
        tests.mkdir()
        shutil.copy(ROOT / "tests" / "run.py", tests)
        (tests / "__init__.py").touch()
        (tests / "test_samples.py").write_text(SAMPLES)
        self.assertIn("2: no widget", self.assert_ends([], 1, "1 passed, 3 failed, 2 skipped"))
        self.assert_ends(["good"], 0, "1 passed, 0 failed, 0 skipped")
        self.assert_ends(["misspelt"], 1, "0 passed, 0 failed, 0 skipped")
        (tests / "test_broken.py").write_text("import absent_module")
        self.assertIn("absent_module", self.assert_ends(["good"], 1, "1 passed, 1 failed, 0 skipped"))
