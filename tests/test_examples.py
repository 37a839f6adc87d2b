"""examples/mistakes.cu, latency.cu and trace.c."""

import collections
import json
import re
import unittest

from tests.optional import found_by_make
from tests.support import (
    TEST_IMAGES,
    TEST_LABELS,
    Trainer,
    idx,
    needs_gpu,
    needs_nvcc,
    probabilities,
    program,
    random_model,
    read_images,
    write_data,
    write_model,
)

needs_cupti = unittest.skipUnless(found_by_make("CUPTI"), "needs CUPTI")


class WithModel(Trainer):
    def prepare(self, *widths, test, size):
        """Writes data and an untrained model. Returns each test image's label and probabilities."""
        write_data(self.data, train=4, test=test, size=size, classes=widths[-1])
        model = random_model(size[0] * size[1], *widths)
        write_model(self.folder / "model", model)
        labels = (self.data / TEST_LABELS).read_bytes()[8:]
        return [(label, probabilities(model, x)) for label, x in zip(labels, read_images(self.data / TEST_IMAGES))]


class Refusals:
    def test_bad_input_is_refused(self):
        self.prepare(5, 4, test=3, size=(2, 2))
        self.assert_refuses("model", "give a model", code=2)
        self.assert_refuses("absent data/mnist", "absent")
        write_data(self.data, size=(3, 3))
        self.assert_refuses("model data/mnist", "takes 4 pixels")
        write_data(self.data, size=(2, 2))
        for name in (TEST_IMAGES, TEST_LABELS):
            (self.data / name).unlink()
        self.assert_refuses("model data/mnist", "no test images")


class Mistakes:
    def listed(self, arguments):
        text = self.launch(f"model data/mnist {arguments}").stdout
        rows = re.findall(r"(?m)^ +(\d+) +(\d+) +(\d+) +(\d\.\d+)$", text)
        return text, [(int(image), int(label), int(answer), float(p)) for image, label, answer, p in rows]

    def test_they_are_all_listed_with_the_most_confident_first(self):
        # Over 4,096 mistakes give the sort more than a tile of counts to scan.
        truth = self.prepare(6, 9, test=5500, size=(2, 3))
        text, rows = self.listed(9999)
        wrong = {i for i, (label, p) in enumerate(truth) if p[label] < max(p)}
        self.assertGreater(len(wrong), 4096)
        self.assertIn(f"{len(wrong)} mistakes in 5500 ", text)
        self.assertEqual(sorted(row[0] for row in rows), sorted(wrong))
        self.assertEqual([row[3] for row in rows], sorted((row[3] for row in rows), reverse=True))
        for image, label, answer, probability in rows:
            self.assertEqual(label, truth[image][0])
            self.assertAlmostEqual(probability, truth[image][1][answer], delta=1e-5)
            self.assertAlmostEqual(probability, max(truth[image][1]), delta=1e-5)

    def test_equal_ones_stay_in_order_and_there_may_be_none(self):
        self.prepare(5, 4, test=1, size=(2, 2))
        p = probabilities(random_model(4, 5, 4), [0] * 4)
        right = p.index(max(p))
        (self.data / TEST_IMAGES).write_bytes(idx((70, 2, 2), bytes(280)))
        (self.data / TEST_LABELS).write_bytes(idx((70,), [(right + i % 2) % 4 for i in range(70)]))
        self.assertEqual([row[0] for row in self.listed(34)[1]], list(range(1, 68, 2)))
        (self.data / TEST_LABELS).write_bytes(idx((70,), [right] * 70))
        text, rows = self.listed("")
        self.assertEqual((text.split()[0], rows), ("0", []))


class MistakesOnHost(Mistakes, Refusals, WithModel):
    binary = "test/mistakes_on_host"

    def test_the_number_of_rows_is_checked(self):
        for rows in ("0", "-1", "ten", "3x"):
            self.assert_refuses(f"model data/mnist {rows}", "how many rows", code=2)


@needs_gpu
class MistakesOnGpu(Mistakes, WithModel):
    """The program itself fails unless Thrust gives the same order."""

    binary = "examples/mistakes"


@needs_nvcc
class Latency(Refusals, WithModel):
    binary = "examples/latency"

    def assert_ways(self, ways, *widths, size, **options):
        truth = self.prepare(*widths, test=30, size=size)
        text = self.launch("model data/mnist", **options).stdout
        rows = re.findall(r"(?m)^(\w+) +([\d.]+) +([\d.]+) +(\d+) / 30$", text)
        self.assertEqual([row[0] for row in rows], ways)
        for _, median, tail, correct in rows:
            self.assertLessEqual(float(median), float(tail))
            self.assertEqual(int(correct), sum(p[label] == max(p) for label, p in truth))

    def test_the_cpu_answers_as_the_model_does_even_without_a_gpu(self):
        self.assert_ways(["cpu"], 40, 17, 3, size=(5, 7), code=1, env={"CUDA_VISIBLE_DEVICES": ""})

    @needs_gpu
    def test_every_way_answers_as_the_model_does(self):
        for widths in ((40, 17, 3), (3, 2500, 11)):  # the second has more units than the GPU has warps for
            self.assert_ways(["cpu", "launch", "graph", "persistent"], *widths, size=(5, 7))


class Traced(Trainer):
    def bars(self):
        """Each bar of trace.json, with its row's name, after checking what Perfetto needs: no two overlap in a row."""
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
        bars = sorted((event for event in events if event["ph"] == "X"), key=lambda bar: (bar["ts"], bar["dur"]))
        ends = collections.defaultdict(float)
        for bar in bars:
            row = bar["pid"], bar["tid"]
            self.assertGreaterEqual(bar["ts"], ends[row] - 1e-4, bar)
            ends[row], bar["row"] = bar["ts"] + bar["dur"], names[row]
        return bars


@needs_cupti
class TraceWithoutGpu(Traced):
    binary = "test/trace_without_gpu"

    def test_records_become_bars(self):
        self.assertIn("warning: 3 records were lost", self.launch().stderr)
        bars = self.bars()
        self.assertEqual(
            [(bar["name"], bar["row"], bar["ts"], bar["dur"]) for bar in bars],
            [
                ("cudaLaunchKernel", "thread 7", 0, 0.5),
                ("copy to the device", "stream 7", 1, 1),
                ("memset", "stream 7", 2, 0.5),
                ("add_kernel(float*, int)", "stream 7", 3, 2.5),
                ("beside", "stream 8", 3, 5),
                ('starts "early"\\', "stream 7", 5, 2),
                ("later", "stream 7", 7, 1),
            ],
        )
        self.assertEqual((bars[1]["args"]["bytes"], bars[3]["args"]["grid"]), (784, [3, 2, 1]))
        self.assertEqual((bars[0]["args"]["call"], bars[3]["tid"]), (bars[3]["args"]["call"], bars[6]["tid"]))

    def test_trouble_is_reported_before_the_run(self):
        self.assert_refuses("", "cannot write nowhere", env={"MLPC_TRACE": "nowhere/trace.json"})
        self.assert_refuses("", "a rival; close other profilers", env={"BUSY": "1"})


@needs_gpu
@needs_cupti
class TraceOnGpu(Traced):
    binary = "examples/train_mlp"

    def trace(self, arguments):
        self.launch(arguments, env={"CUDA_INJECTION64_PATH": str(program("examples/libtrace.so"))})
        return self.bars()

    def test_every_step_of_a_graph_and_the_upload_are_there(self):
        # 7 steps an epoch. The run also takes a trial step or two.
        bars = self.trace("--engine layers --hidden 32 --epochs 5")
        self.assertIn(sum("head_kernel" in bar["name"] for bar in bars), range(35, 39))
        self.assertEqual(sum("head_kernel" in bar["name"] and bar["row"] == "graphs" for bar in bars), 35)
        self.assertIn(("copy to the device", 200 * 64), [(bar["name"], bar["args"].get("bytes")) for bar in bars])
        self.assertTrue(any(bar["name"].startswith("cudaGraphLaunch") for bar in bars))
