"""CSV files as people save them give the same IDX files as clean ones, or one line that names the fault."""

import contextlib
import gzip
import io
import random

from tests.prepro_support import NAMES, FolderTest, contents, examples, idx_pair
from tests.support import idx
from tools.prepro import from_csv
from tools.prepro.dataset import Hints
from tools.prepro.messages import DataError

IMAGES, LABELS = examples(20)
HEADER = ["label", *(f"pixel{k}" for k in range(36))]
ROWS = [[label, *image] for label, image in zip(LABELS, IMAGES)]


def table(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in rows)


def respell(spell):
    return [[row[0], *map(spell, row[1:])] for row in ROWS]


def label_last(rows):
    return [[*row[1:], row[0]] for row in rows]


def with_cell(row, column, text):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = text
    return table([HEADER, *rows])


CLEAN = table([HEADER, *ROWS])
BY_NAME = sorted(range(37), key=HEADER.__getitem__)
FORMS = {
    "header": CLEAN,
    "no header": table(ROWS),
    "label last": table(label_last(ROWS)),
    "label last, by name": table(label_last([HEADER, *ROWS])),
    "label under another name": table(label_last([["Ziffer", *HEADER[1:]], *ROWS])),
    "row x column names": table([["label", *(f"{k // 6}x{k % 6}" for k in range(36))], *ROWS]),
    "columns sorted by name": table([row[k] for k in BY_NAME] for row in [HEADER, *ROWS]),
    "Windows": "\ufeff" + table([HEADER, *ROWS], end="\r\n"),
    "old Mac": table(ROWS, end="\r"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
    "tabs": table(ROWS, "\t"),
    "spaces": table(respell("{:4}".format), " "),
    "comma and space": table([HEADER, *ROWS], ", "),
    "quoted": table([f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]),
    "trailing comma": table([HEADER, *ROWS], end=",\n"),
    "savetxt": "# " + table([HEADER]) + table([f"{cell:.18e}" for cell in row] for row in ROWS),
    "0..1": table(respell(lambda value: f"{value / 255:.4f}")),
    "0..1, label last": table(label_last(respell(lambda value: value / 255))),
    "decimal commas": "sep=;\n" + table(respell(lambda value: f"{value / 255:.4f}".replace(".", ",")), ";"),
    "titles": "Digits; scanned, 2nd try\nExported,2024\n\n" + CLEAN,
    "padded title, no header": "Digits" + "," * 36 + "\n" + table(ROWS),
    "Latin-1 title": b"Donn\xe9es\n" + CLEAN.encode(),
    "comments and a footer": CLEAN + "# " + table(ROWS[:1]) + "# checked\n(20 rows)\n",
    "joined files": table([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "pandas index": table([["", *HEADER], *([k, *row] for k, row in enumerate(ROWS))]),
    "pandas numbered columns": table([range(37), *ROWS]),
    "pandas numbered columns and index": table([["", *range(37)], *([k, *row] for k, row in enumerate(ROWS))]),
    "index, no header": table([k, *row] for k, row in enumerate(ROWS)),
    "R row names": table([HEADER, *([f'"{k + 1}"', *row] for k, row in enumerate(ROWS))], " "),
    "id and remarks": table([["Id", *HEADER, "note"], *([k, *row, '"fine, really"'] for k, row in enumerate(ROWS))]),
    "remarks, no header": table([*row, "checked"] for row in ROWS),
    "gzip": gzip.compress(CLEAN.encode()),
}
FAULTS = {
    "line 4, column 9: 'NaN' is not a number": with_cell(2, 8, "NaN"),
    "line 4, column 9: the cell is empty": with_cell(2, 8, ""),
    "line 4, column 9: the pixel 256 is outside": with_cell(2, 8, 256),
    "line 4, column 9: the pixel -1.5 is outside": with_cell(2, 8, -1.5),
    "line 2: the label '#REF!'": with_cell(0, 0, "#REF!"),
    "line 4: the label '2.5'": with_cell(2, 0, 2.5),
    "line 4: the label '300'": with_cell(2, 0, 300),
    "line 4: the label ''": with_cell(2, 0, ""),
    "line 22: 3 columns": CLEAN + "7,0,0",
    "line 1: 36 columns": table([ROWS[0][:-1], *ROWS]),
    "line 4: 38 columns": with_cell(2, 8, "1,2"),
    "line 21: pixels are 0..1 here": table([*ROWS, respell(lambda value: value / 255)[0]]),
    "line 21, column 9: the pixel .* outside 0..1": table([*respell(lambda value: value / 255), ROWS[0]]),
    "not make a square image": table(row[:-3] for row in ROWS),
    "first column or the last": table([0, *image] for image in IMAGES),
    "is 'note' the label": table([[*HEADER[1:], "note"], *([*image, "fine"] for image in IMAGES)]),
    "no rows of numbers": table([HEADER]),
    "is empty": "",
    "not UTF-8": CLEAN.encode("utf-16"),
    "damaged archive": gzip.compress(CLEAN.encode())[:-30],
}


class Forms(FolderTest):
    def read(self, data, **hints):
        with contextlib.redirect_stderr(io.StringIO()):
            return from_csv.read(self.put("table.csv", data), Hints(**hints))

    def test_every_form_gives_the_same_images(self):
        for name, data in FORMS.items():
            with self.subTest(name):
                found = self.read(data)
                self.assertEqual((found.size, found.pixels, found.labels), ((6, 6), b"".join(IMAGES), list(LABELS)))

    def test_every_fault_is_named(self):
        for message, data in FAULTS.items():
            with self.subTest(message), self.assertRaisesRegex(DataError, message):
                self.read(data)

    def test_a_file_sorted_by_class_is_judged_as_a_whole(self):
        labels = [0] * 300 + [1] * 300 + [2] * 300
        self.assertEqual(self.read(table([*IMAGES[0], label] for label in labels)).labels, labels)

    def test_a_white_border_is_not_taken_for_the_label(self):
        self.assertEqual(self.read(table(label_last(respell(lambda value: 255 - value)))).labels, list(LABELS))

    def test_ones_and_zeros_are_white_and_black(self):
        found = self.read(table(respell(lambda value: int(value > 99))))
        self.assertEqual(found.pixels, bytes(255 * (value > 99) for value in b"".join(IMAGES)))

    def test_hints_settle_what_the_file_cannot(self):
        self.assertEqual(self.read(FAULTS["first column or the last"], label_column="first").labels, [0] * 20)
        self.assertEqual(self.read(FAULTS["is 'note' the label"], label_column="Note").labels, ["fine"] * 20)
        self.assertIsNone(self.read(FAULTS["is 'note' the label"], label_column="none").labels)
        self.assertEqual(
            self.read(table(row[:-6] for row in ROWS), size=(5, 6), label_column="first").image(1), IMAGES[1][:30]
        )

    def test_random_damage_is_read_or_refused_but_never_a_crash(self):
        rng, refused = random.Random(1), 0
        for _ in range(600):
            data = bytearray(rng.choice([form for form in FORMS.values() if isinstance(form, str)]).encode())
            for _ in range(rng.randint(1, 4)):
                at = rng.randrange(min(len(data), rng.choice((9, 400, 4000))) + 1)
                data[at : at + rng.choice((0, 1, 50, 9000))] = bytes([rng.choice(b',;"\n#-e.x7 \xff')])
            try:
                found = self.read(bytes(data))
                self.assertEqual(len(found.pixels), found.count * found.area)
            except DataError:
                refused += 1
        self.assertTrue(0 < refused < 600)


class Command(FolderTest):
    def test_fraction_0_keeps_every_row_in_order(self):
        said = self.convert(self.put("a.csv", CLEAN), "--test-fraction", "0").stdout
        self.assert_train(IMAGES, LABELS)
        self.assertIn("20 images of 6x6 in 10 classes (CSV; with a header; label in column 1", said)

    def test_the_split_is_random_repeatable_and_loses_nothing(self):
        images, labels = examples(200)[0], [k // 50 for k in range(200)]
        source = self.put("sorted.csv", table([label, *image] for label, image in zip(labels, images)))
        self.convert(source, "--test-fraction", "0.25")
        files = contents(self.out)
        self.assertEqual((len(files[NAMES[3]]) - 8, set(files[NAMES[3]][8:])), (50, {0, 1, 2, 3}))
        pixels, written = files[NAMES[0]][16:] + files[NAMES[2]][16:], files[NAMES[1]][8:] + files[NAMES[3]][8:]
        self.assertCountEqual([(pixels[36 * k :][:36], label) for k, label in enumerate(written)], zip(images, labels))
        self.assertEqual(self.convert(source, "--test-fraction", "0.25").stderr, "")
        self.assertEqual(contents(self.out), files)

    def test_unlabelled_rows_get_their_own_file(self):
        self.convert(self.put("train.csv", CLEAN))
        before = contents(self.out)
        said = self.convert(self.put("test.csv", table([HEADER[1:], *IMAGES]))).stdout
        name = "unlabelled-images-idx3-ubyte"
        self.assertEqual(contents(self.out), {**before, name: idx((20, 6, 6), b"".join(IMAGES))})
        self.assertIn(f"--predict {self.out / name}", said)

    def test_a_train_and_test_pair_is_kept_and_its_overlap_reported(self):
        self.put("in/mnist_train.csv", table(ROWS[:15]))
        self.put("in/mnist_test.csv", table(ROWS[12:]))
        self.assertIn("3 of the 8 test images", self.convert("in").stderr)
        self.assertEqual(contents(self.out)[NAMES[2]], idx_pair(IMAGES[12:], LABELS[12:])[0])

    def test_text_labels_become_named_classes(self):
        rows = ([name, *image] for name, image in zip(("dog", "cat", "émeu", "cat"), IMAGES))
        self.convert(self.put("a.csv", table(rows)), "--test-fraction", "0")
        files = contents(self.out)
        self.assertEqual((files[NAMES[1]][8:], files["classes.txt"].decode()), (b"\1\0\2\0", "cat\ndog\némeu\n"))

    def test_a_fault_in_the_last_row_leaves_the_folder_as_it_was(self):
        self.convert(self.put("good.csv", CLEAN))
        self.assert_refused(self.put("bad.csv", with_cell(19, 30, "x")), "bad.csv, line 21, column 31")
