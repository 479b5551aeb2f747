"""On the PYTHONPATH of the soak run's stacks. It shortens their waits, and can remove the fence."""

import os
import sys
from datetime import timedelta
from importlib.machinery import PathFinder


def _replace(owner, **values):
    for name, value in values.items():
        # It raises if the name has changed.
        getattr(owner, name)
        setattr(owner, name, value)


def _claims(module):
    lasts = timedelta(seconds=float(os.environ["SOAK_CLAIM_SECONDS"]))
    _replace(module, LASTS=lasts, RENEW_EVERY_SECONDS=0.3)
    if os.environ["SOAK_FENCE"] == "off":
        renew = module.Claim.renew
        _replace(module, _under_fence=lambda entry_id, _fence: module._to_claim(entry_id))
        _replace(module.Claim, renew=lambda claim: renew(claim) or True)


def _beat(module):
    # On Redis, each of the two stacks has a beat.
    seconds = 1 if os.environ.get("FACTORYOPS_BROKER_URL") else 0.5
    module.app.conf.beat_schedule["tick"]["schedule"] = seconds


_SECOND = timedelta(seconds=1)
_CHANGES = {
    "factoryops.celery": _beat,
    "factoryops.local.child_processes": lambda module: _replace(module, _LONGEST_PAUSE_SECONDS=0),
    "queues.landing.backoff": lambda module: _replace(module, _USUAL_SECONDS=0.5),
    "queues.landing.claims": _claims,
    "queues.landing.monitoring": lambda module: _replace(
        module, CHECK_EVERY=1.5 * _SECOND, IDLE_CHECK_EVERY=1.5 * _SECOND
    ),
    "queues.landing.scheduling": lambda module: _replace(
        module, ENQUEUE_AGAIN_AFTER=_SECOND, CHECK_AGAIN_AFTER=3 * _SECOND
    ),
}


class _ChangingFinder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in _CHANGES:
            return None
        spec = super().find_spec(name, path, target)
        load = spec.loader.exec_module

        def load_and_change(module):
            load(module)
            _CHANGES[name](module)

        spec.loader.exec_module = load_and_change
        return spec


sys.meta_path.insert(0, _ChangingFinder)
