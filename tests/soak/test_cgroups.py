"""Cgroup churn at full size."""

from live.churn import check_churn


def test_ten_thousand_cgroups(daemon):
    check_churn(daemon, 10_000)
