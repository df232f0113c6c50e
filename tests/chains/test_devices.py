"""The choice of device and type, against stand-ins for hardware."""

from types import SimpleNamespace as Namespace

import pytest

from langchain_sala.chains.local_model import choose_device


def create_fake_torch(cuda=None, macos=None, **instructions):
    return Namespace(
        cuda=Namespace(
            is_available=lambda: cuda is not None,
            is_bf16_supported=lambda including_emulation: cuda >= 8 or including_emulation,
        ),
        backends=Namespace(
            mps=Namespace(
                is_available=lambda: bool(macos), is_macos_or_newer=lambda v, _: macos >= v
            )
        ),
        cpu=Namespace(get_capabilities=lambda: instructions),
    )


@pytest.mark.parametrize(
    ("torch", "expected"),
    [
        (create_fake_torch(avx2=True, avx512_bf16=False), ("cpu", "float32")),
        (create_fake_torch(avx512_bf16=True), ("cpu", "bfloat16")),
        (create_fake_torch(neon=True, bf16=True), ("cpu", "bfloat16")),
        (create_fake_torch(), ("cpu", "float32")),
        (create_fake_torch(cuda=7), ("cuda", "float16")),
        (create_fake_torch(cuda=8), ("cuda", "bfloat16")),
        (create_fake_torch(macos=13), ("mps", "float16")),
        (create_fake_torch(macos=15), ("mps", "bfloat16")),
    ],
)
def test_the_dtype_is_one_that_the_device_supports(torch, expected):
    assert choose_device(torch) == expected
