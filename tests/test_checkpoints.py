"""A run that is stopped, interrupted or killed, then resumed, ends as an unbroken one does."""

import signal
import subprocess
import time

from tests.support import Cpu, Layers, Resident, on, split_safetensors, write_data


@on(Cpu, Layers, Resident)
class Stopping:
    def test_stops_within_and_between_epochs_change_no_bit(self):
        settings = f"--hidden 24 --optimizer {self.optimizers[-1]} --warmup 3 --schedule cosine"
        settings += " --augment elastic --fade 0.8 --sharpen 0.5"
        unbroken = self.outcome(f"{settings} --save unbroken")
        self.launch(f"{settings} --steps 7 --checkpoint state")
        self.launch("--resume state --steps 17 --checkpoint state")
        self.assertEqual(self.outcome("--resume state --save resumed"), unbroken)
        self.assertEqual((self.folder / "resumed").read_bytes(), (self.folder / "unbroken").read_bytes())


@on(Cpu, Layers, Resident)
class Signals:
    def assert_resumes_after(self, signal_number):
        settings, state = "--hidden 24 --epochs 1000000 --lr 0.05", self.folder / "state"
        command = self.command(f"{settings} --checkpoint state --save never")
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            try:
                while not state.exists() and process.poll() is None:
                    time.sleep(0.002)
                process.send_signal(signal_number)
                said = process.communicate(timeout=60)[1].decode()
            finally:
                process.kill()
        self.assertEqual(process.returncode, -signal_number, said)
        self.assertFalse((self.folder / "never").exists())
        step = int(split_safetensors(state)[0]["__metadata__"]["step"])
        resumed = self.saved(f"--resume state --steps {step + 10} --json").read_bytes()
        self.assertEqual(resumed, self.saved(f"{settings} --steps {step + 10} --json").read_bytes())
        return step, said

    def test_ctrl_c(self):
        step, said = self.assert_resumes_after(signal.SIGINT)
        self.assertIn(f"stopped at step {step}; go on with --resume state", said)

    def test_a_kill(self):
        self.assertGreater(self.assert_resumes_after(signal.SIGKILL)[0], 0)


class Resuming(Cpu):
    def setUp(self):
        super().setUp()
        self.settings = "--hidden 8 --optimizer momentum --val 8"
        self.launch(f"{self.settings} --steps 6 --checkpoint state --log log.csv --save model")

    def test_the_same_flags_may_be_repeated_and_the_log_goes_on(self):
        self.assertEqual(self.outcome(f"{self.settings} --resume state --log log.csv"), self.outcome(self.settings))
        rows = (self.folder / "log.csv").read_text().splitlines()
        self.assertEqual([row.split(",")[1] for row in rows], ["steps", "6", "12", "18"])

    def test_a_recipe_that_differs_is_named_as_the_cause(self):
        self.assert_refuses("--resume state --recipe best", "--hidden 8, not .*drop --recipe", code=2)

    def test_a_finished_run_resumes_to_its_result(self):
        self.assertEqual(self.outcome("--resume state --checkpoint state"), self.outcome("--resume state"))

    def test_other_settings_data_or_kinds_of_file_are_refused(self):
        self.assert_refuses("--resume state --batch 16", "--batch 32, not 16", code=2)
        self.assert_refuses("--resume state --steps 5", "already at step 6", code=2)
        self.assert_refuses("--load state", "is a checkpoint.*--resume")
        self.assert_refuses("--resume model", "not a checkpoint.*--load")
        write_data(self.data, train=201)
        self.assert_refuses("--resume state", "other images")
