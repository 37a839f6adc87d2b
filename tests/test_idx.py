"""Data folders as people have them, and every way that an IDX file goes wrong."""

import gzip
import os
import shutil
import struct

from tests.support import (
    TEST_IMAGES,
    TEST_LABELS,
    TRAIN_IMAGES,
    TRAIN_LABELS,
    Cpu,
    Gpu,
    idx,
    on,
    program,
    write_data,
)

QUICK = "--hidden 8 --epochs 1"


def dotted(name):
    return name.replace("-idx", ".idx")


class Folders:
    def rearranged(self, place, pack=bytes):
        folder = self.folder / "other"
        shutil.rmtree(folder, ignore_errors=True)
        for path in self.data.iterdir():
            (folder / place(path.name)).parent.mkdir(parents=True, exist_ok=True)
            (folder / place(path.name)).write_bytes(pack(path.read_bytes()))
        return f"{QUICK} --data other"

    def skip_without_zlib(self):
        if b"gzopen" not in program(self.binary).read_bytes():
            self.skipTest("needs zlib")


@on(Cpu, Gpu)
class Layouts(Folders):
    def test_unpacked_layouts_give_the_clean_result(self):
        clean = self.outcome(QUICK)
        nested = (lambda name: f"{name}/{name}", lambda name: f"{name}/{dotted(name)}")
        for place in (dotted, *nested, "raw/{}".format, "MNIST/raw/{}".format, "FashionMNIST/raw/{}".format):
            with self.subTest(place(TRAIN_IMAGES)):
                self.assertEqual(self.outcome(self.rearranged(place)), clean)

    def test_compressed_files_give_the_clean_result(self):
        self.skip_without_zlib()
        clean = self.outcome(QUICK)
        forms = {
            "as downloaded": ("{}.gz", gzip.compress),
            "renamed but still packed": ("{}", gzip.compress),
            "unpacked by a browser": ("{}.gz", bytes),
            "in two members": ("MNIST/raw/{}.gz", lambda raw: gzip.compress(raw[:30]) + gzip.compress(raw[30:])),
        }
        for form, (place, pack) in forms.items():
            with self.subTest(form):
                self.assertEqual(self.outcome(self.rearranged(place.format, pack)), clean)

    def test_sizes_and_classes_come_from_the_files(self):
        write_data(self.data, train=94, test=47, size=(5, 7), classes=47)
        self.assertRegex(self.launch(QUICK).stdout, r"94 training and 47 test images of 5x7, 47 classes\n.*35-8-47")


@on(Cpu, Gpu)
class BadFiles(Folders):
    def assert_refuses_images(self, forms):
        path = self.data / TRAIN_IMAGES
        for pattern, raw in forms:
            with self.subTest(pattern):
                path.write_bytes(raw)
                self.assertIn(TRAIN_IMAGES, self.assert_refuses(QUICK, pattern).stderr)

    def test_each_kind_of_wrong_file_is_named(self):
        good = (self.data / TRAIN_IMAGES).read_bytes()
        self.assert_refuses_images(
            [
                ("empty", b""),
                ("inside its header", good[:10]),
                ("truncated.* 199 of 200 images", good[:-1]),
                ("longer", good + b"\n"),
                ("holds no images", idx((0, 8, 8))),
                ("holds no images", idx((200, 0, 8))),
                ("swapped", (self.data / TRAIN_LABELS).read_bytes()),
                ("byte-swapped", struct.pack("<4I", 0x803, 200, 8, 8) + good[16:]),
                ("byte-swapped", good[:4] + struct.pack("<3I", 200, 8, 8) + good[16:]),
                ("other than bytes", b"\0\0\x0d" + good[3:]),
                ("Git LFS", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12816\n"),
                ("hex dump", good.hex(" ", 2).encode()),
                ("web page", b"<!DOCTYPE html><title>403</title>"),
                ("not an IDX file.*--from", b"label,pixel0,pixel1\n1,0,255\n"),
            ]
        )

    def test_damaged_archives_are_refused(self):
        self.skip_without_zlib()
        good = (self.data / TRAIN_IMAGES).read_bytes()
        packed = gzip.compress(good)
        self.assert_refuses_images(
            [
                ("truncated", packed[:-2000]),
                ("damaged", packed[:-4]),
                ("damaged", packed[:-8] + bytes(4) + packed[-4:]),
                ("longer", gzip.compress(good + b"\0")),
                ("truncated.* 199 of 200", gzip.compress(good[:-1])),
                ("compressed", gzip.compress(packed)),
            ]
        )

    def test_files_of_different_sets_are_refused(self):
        (self.data / TEST_IMAGES).write_bytes(idx((50, 4, 16), bytes(3200)))
        self.assert_refuses(QUICK, "8x8 but test images of 4x16")
        (self.data / TEST_LABELS).write_bytes(idx((49,), bytes(49)))
        self.assert_refuses(QUICK, "50 images but .* 49 labels")

    def test_a_missing_file_names_the_paths_tried_and_the_remedy(self):
        self.assert_refuses("--data nowhere", f"nowhere/{TRAIN_IMAGES}.*raw/.*prepro_mnist.py.*--data")
        (self.data / TEST_LABELS).unlink()
        self.assert_refuses(QUICK, f"cannot find .*{TEST_LABELS}")

    def test_what_is_not_a_file_is_refused_without_waiting(self):
        os.mkfifo(self.folder / "pipe")
        for arguments in ("--predict pipe", "--predict data", "--load pipe"):
            self.assert_refuses(arguments, "not a regular file")
        self.assert_refuses("--predict absent", "cannot read absent")


class WithoutZlib(Folders, Cpu):
    binary = "test/bare"

    def test_a_compressed_file_gets_the_command_that_unpacks_it(self):
        self.assert_refuses(self.rearranged("{}.gz".format, gzip.compress), r"\.gz is compressed.*gunzip")

    def test_an_unpacked_file_beside_its_archive_is_the_one_read(self):
        clean = self.outcome(QUICK)
        for path in list(self.data.iterdir()):
            path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.rename(path.with_name(dotted(path.name)))
        self.assertEqual(self.outcome(QUICK), clean)

    test_each_kind_of_wrong_file_is_named = BadFiles.test_each_kind_of_wrong_file_is_named
    assert_refuses_images = BadFiles.assert_refuses_images
