"""What `doctor` says of whether the target will take a push."""

from registry.diagnosis import Check
from registry.remotes.forges.types import Landing

_BY_THE_FORGE = 'Or set `land = "pull-request"`.'
_BY_THE_TOKEN = "With an HTTPS URL that holds no password, git uses the forge's token."


def allowed(landing: Landing) -> Check:
    return Check("bypass", "ok", f"No rule keeps {_who(landing)} from pushing to {landing.branch}.")


def refused(landing: Landing, rule: str, mend: str) -> Check:
    detail = f"A push to {landing.branch} by {_who(landing)} is refused by {rule}."
    return Check("bypass", "error", detail, _hint(landing, mend))


def unsure(landing: Landing, rule: str, mend: str) -> Check:
    detail = f"The forge does not say whether {_who(landing)} may push past {rule}."
    return Check("bypass", "warning", detail, _hint(landing, mend))


def _who(landing: Landing) -> str:
    pusher = landing.pusher
    if pusher is None:
        return "FactoryOps"
    if pusher.login:
        return f"{pusher.login}, as whom git logs in,"
    return "git's deploy key" if pusher.is_deploy_key else "git's own login"


def _hint(landing: Landing, mend: str) -> str:
    return " ".join([mend, _BY_THE_FORGE, *[_BY_THE_TOKEN] * (landing.pusher is not None)])
