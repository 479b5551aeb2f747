import httpx
import pytest

from factoryops import client
from factoryops.agent import Agent
from factoryops.errors import CannotRun
from tests.support.work import Desk
from workitems.models import Lease


def test_a_claim_whose_answers_are_lost_is_sent_again_and_made_once(
    world, plain, live_server, monkeypatch
):
    desk, pauses = Desk(world, plain), []
    first, _second = desk.ready("T-1"), desk.ready("T-2")
    mishaps = [None, httpx.Response(502), httpx.Response(429, headers={"Retry-After": "7"})]
    send = httpx.HTTPTransport.handle_request

    def unreliably(transport, request):
        answer = send(transport, request)
        if not mishaps:
            return answer
        answer.close()
        if (mishap := mishaps.pop(0)) is None:
            raise httpx.ReadError("The connection broke")
        return mishap

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", unreliably)
    monkeypatch.setattr(client, "time", type("Clock", (), {"sleep": pauses.append}))

    with Agent(live_server.url, world.agent.secret) as agent:
        claim = agent.claim_next("plain")
        with pytest.raises(CannotRun) as refusal:
            agent.block(first, claim["fence"] + 1, "STUCK")

    assert (claim["work_item"], Lease.objects.count(), pauses) == (first, 1, [0.5, 1, 7])
    assert (refusal.value.code, refusal.value.retryable) == ("lease_lost", False)
