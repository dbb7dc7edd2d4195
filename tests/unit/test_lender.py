"""One environment, shared by pytest's workers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from testbed.core.errors import Failure
from testbed.lifecycle.lender import Lender, ask


def lender(events, error=None):
    @contextmanager
    def make():
        events.append("made")
        if error:
            raise error
        yield {"kubeconfig": "here"}
        events.append("undone")

    return closing(Lender(make))


def test_all_who_ask_share_one_result_which_lasts_until_the_lender_closes():
    with lender(events := []) as one, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, [one.address] * 4)) == [{"kubeconfig": "here"}] * 4
        assert events == ["made"]
    assert events == ["made", "undone"]


def test_nothing_is_made_if_nobody_asks():
    with lender(events := []):
        pass
    assert events == []


def test_a_failure_is_told_to_all_and_not_tried_again():
    with lender(events := [], Failure("no engine")) as one:
        for _ in range(2):
            with pytest.raises(Failure, match="no engine"):
                ask(one.address)
    assert events == ["made"]
