"""tools/bridge against PyTorch. Without a GPU, only the Triton kernel runs, in Triton's interpreter."""

import functools
import itertools
import os
import re
import unittest

from tests.support import CAPABILITY, ROOT, needs, needs_gpu, program


def use_gpu():
    import torch

    if not torch.cuda.is_available():
        raise unittest.SkipTest("needs a PyTorch that can use the GPU")
    os.environ["MLPC_LIBRARY"] = str(program("libmlpc.so"))


@needs_gpu
@needs("torch")
class MatmulOp(unittest.TestCase):
    setUpClass = staticmethod(use_gpu)

    def whole_numbers(self, *shape):
        """So small that every product and sum here is exact at every precision."""
        import torch

        return torch.randint(-1, 2, shape, generator=torch.Generator().manual_seed(sum(shape))).float().cuda()

    def assert_like_torch(self, version, a, b, layout):
        import torch

        from tools.bridge.matmul import FORWARD, WEIGHT_GRADIENT, matmul

        ours = [x.detach().requires_grad_() for x in (a, b)]
        theirs = [x.detach().cpu().double().requires_grad_() for x in (a, b)]
        got = matmul(*ours, version, layout)
        left, right = theirs
        wanted = torch.matmul(left.T if layout == WEIGHT_GRADIENT else left, right.T if layout == FORWARD else right)
        dc = self.whole_numbers(*wanted.shape)
        got.backward(dc)
        wanted.backward(dc.cpu().double())
        self.assertEqual((got.dtype, ours[0].grad.dtype), (torch.float32, a.dtype))
        for x, y in zip([got, *(x.grad for x in ours)], [wanted, *(x.grad for x in theirs)]):
            torch.testing.assert_close(x.cpu().double(), y, rtol=0, atol=0)

    def test_every_version_and_its_gradients_equal_torch_matmul(self):
        from tools.bridge.library import versions
        from tools.bridge.matmul import PRECISIONS

        sources = "".join(path.read_text() for path in (ROOT / "dev" / "matmul").glob("*.cu"))
        self.assertLessEqual(set(re.findall(r'VERSION\("(\w+)"', sources)), set(versions("matmul")))
        passed = set()
        for version, dtype, layout in itertools.product(versions("matmul"), PRECISIONS, range(3)):
            a = self.whole_numbers(*((131, 37) if layout == 2 else (37, 131))).to(dtype)
            b = self.whole_numbers(*((10, 131) if layout == 0 else (131, 10))).to(dtype)
            with self.subTest(version=version, dtype=dtype, layout=layout):
                try:
                    self.assert_like_torch(version, a, b, layout)
                    passed.add(version)
                except ValueError as error:
                    self.assertRegex(str(error), "does not take operands|needs")
        self.assertLessEqual(set(versions("matmul")) if CAPABILITY == 90 else {"naive", "wmma", "fused"}, passed)

    def test_views_and_empty_matrices_work(self):
        for x in (self.whole_numbers(33, 64), self.whole_numbers(33, 64).half()):
            shifted = x.flatten()[1 : 1 + 32 * 64].view(32, 64)
            for a, b in ((x, x.T), (shifted, x.T[:, ::2]), (x[:0], x.T), (x[:, :0], x[:0])):
                self.assert_like_torch("fused", a, b, 1)

    def test_it_is_registered_as_pytorch_asks(self):
        import torch

        from tools.bridge.matmul import matmul

        a, b = self.whole_numbers(5, 7).requires_grad_(), self.whole_numbers(7, 3)
        checks = ("test_schema", "test_autograd_registration", "test_faketensor")
        self.assertEqual(set(torch.library.opcheck(matmul, (a, b, "tiled"), test_utils=checks).values()), {"SUCCESS"})

    def test_bad_arguments_raise_and_name_the_cause(self):
        from tools.bridge.matmul import matmul

        x = self.whole_numbers(4, 4)
        for arguments, pattern in (
            ((x, x, "absent"), "does not exist.*tiled"),
            ((x.half(), x.half(), "tiled"), "precision"),
            ((x, x[:3], "tiled"), "4x4 by 3x4"),
            ((x, x.half(), "tiled"), "both float32"),
            ((x, x.cpu(), "tiled"), "one GPU"),
        ):
            with self.subTest(pattern), self.assertRaisesRegex(ValueError, pattern):
                matmul(*arguments)


@needs("torch", "triton")
class Crossentropy(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        import torch

        cls.device = "cuda" if CAPABILITY >= 80 and torch.cuda.is_available() else "cpu"
        os.environ["TRITON_INTERPRET"] = str(int(cls.device == "cpu"))

    def assert_like_pytorch(self, way, device):
        import torch

        from tools.bridge.crossentropy import in_pytorch

        torch.manual_seed(1)
        for rows, cols, scale, smoothing in ((37, 10, 3, 0.1), (37, 10, 100, 0), (5, 1001, 3, 0.1)):
            logits, labels = scale * torch.randn(rows, cols), torch.randint(cols, (rows,), dtype=torch.int32)
            labels[1] = -1
            results = way(logits.to(device), labels.to(device), smoothing)
            for got, wanted in zip(results, in_pytorch(logits.double(), labels, smoothing)):
                torch.testing.assert_close(got.cpu().double(), wanted, rtol=1e-4, atol=2e-5)

    def test_triton_agrees_with_pytorch(self):
        from tools.bridge.crossentropy import in_triton

        self.assert_like_pytorch(in_triton, self.device)

    @needs_gpu
    def test_each_cuda_version_agrees_with_pytorch(self):
        from tools.bridge.crossentropy import in_cuda
        from tools.bridge.library import versions

        use_gpu()
        self.assertLessEqual({"fused", "separate"}, set(versions("crossentropy")))
        for version in versions("crossentropy"):
            with self.subTest(version):
                self.assert_like_pytorch(functools.partial(in_cuda, version=version), "cuda")

    def test_labels_of_another_type_or_length_are_refused(self):
        import torch

        from tools.bridge.crossentropy import in_triton

        for labels in (torch.zeros(4, dtype=torch.int64), torch.zeros(3, dtype=torch.int32)):
            with self.assertRaisesRegex(ValueError, "int32 labels"):
                in_triton(torch.zeros(4, 10), labels, 0)
