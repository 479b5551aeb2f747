"""Random runs of claim, renew, expire, callback and submit, against a model of who may write."""

import itertools

from hypothesis import settings as runs
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from accounts.models import Event
from tests.support.world import Caller
from workitems.models import Callback, Lease, WorkItem

# Mostly the latest holder and fence, so that runs get somewhere.
writers = {
    "is_stranger": st.sampled_from([False] * 3 + [True]),
    "offset": st.sampled_from([0, 0, 0, -1, 1]),
}


def test_a_stale_fence_never_writes(desk, plain, world, settings):
    settings.FACTORYOPS_MAX_ATTEMPTS = 1000
    agents, numbers = [world.agent, Caller("other", "agent")], itertools.count()
    plain.file_branch("docs")
    seen = set()

    class Leases(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.item = desk.ready(f"T-{next(numbers)}")
            self.fence = self.holder = self.head = 0
            self.is_live = False

        def stored(self):
            rows = [model.objects.order_by("pk").values() for model in (WorkItem, Lease, Callback)]
            return [*map(list, rows), Event.objects.filter(action__regex="^(work|entry)").count()]

        def write(self, what, is_stranger, offset, send, is_in_turn=True):
            before = self.stored()
            answer = send(agents[self.holder ^ is_stranger], self.fence + offset)
            may = self.is_live and not is_stranger and not offset and is_in_turn
            assert (answer.status_code < 300) == may, answer.json()
            assert may or (answer.status_code, self.stored()) == (409, before)
            seen.add((what, may))
            return answer if may else None

        @rule(who=st.integers(0, 1))
        def claim(self, who):
            answer = desk.act(self.item, "claim", agents[who])
            assert answer.status_code == (409 if self.is_live else 200)
            if not self.is_live:
                assert answer.json()["fence"] == self.fence + 1
                self.fence, self.holder, self.head, self.is_live = self.fence + 1, who, 0, True

        @rule()
        def expire(self):
            desk.expire(self.item)
            self.is_live = False

        @rule(**writers)
        def renew(self, **writer):
            self.write(
                "renew", **writer, send=lambda by, n: desk.act(self.item, "renew", by, fence=n)
            )

        @rule(**writers, step=st.sampled_from([1, 1, 2]))
        def call_back(self, step, **writer):
            def send(by, fence):
                return desk.call_back(self.item, fence, self.head + step, by)

            self.head += bool(self.write("callback", **writer, send=send, is_in_turn=step == 1))

        @rule(**writers)
        def submit(self, **writer):
            def send(by, fence):
                return desk.submit("docs", by, work_item=self.item, fence=fence)

            if entry := self.write("submit", **writer, send=send):
                self.is_live = False
                assert desk.act(self.item, "claim").status_code == 409
                world.admin.post(f"entries/{entry.json()['id']}/cancel/")

        @invariant()
        def callbacks_have_no_gap(self):
            own = Callback.objects.filter(lease__item=self.item, lease__fence=self.fence)
            assert sorted(own.values_list("sequence", flat=True)) == list(range(1, self.head + 1))

    # One walk by hand, so that each kind of write is seen to pass and to fail whatever is drawn.
    walk = Leases()
    walk.claim(0)
    for offset in (-1, 0):
        walk.renew(is_stranger=False, offset=offset)
        walk.call_back(1, is_stranger=False, offset=offset)
        walk.submit(is_stranger=False, offset=offset)
    run_state_machine_as_test(Leases, settings=runs(max_examples=20, stateful_step_count=25))

    assert seen == set(itertools.product(("renew", "callback", "submit"), (True, False)))
