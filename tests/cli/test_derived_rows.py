"""Unwind rows that are derived from instructions, against the rows that compilers wrote."""

import ssl

import pytest

from live.stacks import DESCRIBED_FILES, compare_derived

# OpenSSL 3.5 has AES-XTS for AVX-512, whose own rows ignore its frames.
CRYPTO_NOT_COMPARED = 0.02 if ssl.OPENSSL_VERSION_INFO >= (3, 5) else 0.015


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.wide] * (name in ("python3", "cc1"))) for name in DESCRIBED_FILES])
def test_derived_rows_cover_a_file_and_agree_with_its_own(name):
    count, wrong = compare_derived(name)
    compared = count["right"] + count["wrong"]
    assert count["other-register"] + count["real-is-wrong"] < sum(count.values()) * (CRYPTO_NOT_COMPARED if "crypto" in name else 0.001)
    assert count["missing"] < sum(count.values()) / 100
    assert compared > 100_000
    assert count["wrong"] < compared / 10_000, wrong
