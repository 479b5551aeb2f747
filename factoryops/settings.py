"""Settings come from FACTORYOPS_* variables, or else from what `up` keeps in FACTORYOPS_HOME.

No other variable is read: in a user's shell, DATABASE_URL is their own application's database.
"""

from datetime import timedelta
from typing import Any

import environ

from factoryops import garbage, variables
from factoryops.home import Home

garbage.collect_less_often()

env = environ.Env()
env.prefix = "FACTORYOPS_"
_home = Home.from_environment()
_secrets = _home.secrets.read()

FACTORYOPS_HOME = _home.path
FACTORYOPS_BROKER_URL = env.str("BROKER_URL", "")
FACTORYOPS_BROKER_CA_FILE = env.str("BROKER_CA_FILE", "")
FACTORYOPS_MAX_ATTEMPTS = variables.count("MAX_ATTEMPTS", 5)
FACTORYOPS_KEEP_REJECTED_MINUTES = variables.number("KEEP_REJECTED_MINUTES", 30)
FACTORYOPS_CLAIM_SECONDS = max(variables.number("CLAIM_SECONDS", 20), 3)
FACTORYOPS_DRAIN_SECONDS = variables.drain_seconds()
FACTORYOPS_REQUESTS_PER_MINUTE = variables.count("REQUESTS_PER_MINUTE", 6000)
FACTORYOPS_STALL_MINUTES = variables.number("STALL_MINUTES", 60)
FACTORYOPS_LOG_DAYS = variables.number("LOG_DAYS", 90)
FACTORYOPS_MOST_VERIFICATIONS = max(variables.count("MOST_VERIFICATIONS", 16), 1)
FACTORYOPS_ROT_SWEEP_MINUTES = variables.number("ROT_SWEEP_MINUTES", 60)
FACTORYOPS_RETIREMENT_SWEEP_MINUTES = variables.number("RETIREMENT_SWEEP_MINUTES", 10)
FACTORYOPS_AGENT_QUIET_HOURS = variables.number("AGENT_QUIET_HOURS", 24)
FACTORYOPS_AGENT_GRACE_HOURS = variables.number("AGENT_GRACE_HOURS", 24)
FACTORYOPS_AGENT_HANDOVER_HOURS = variables.number("AGENT_HANDOVER_HOURS", 1)
FACTORYOPS_PERSON_QUIET_DAYS = variables.number("PERSON_QUIET_DAYS", 180)
FACTORYOPS_PERSON_GRACE_DAYS = variables.number("PERSON_GRACE_DAYS", 14)
FACTORYOPS_PERSON_HANDOVER_DAYS = variables.number("PERSON_HANDOVER_DAYS", 14)
FACTORYOPS_MOST_RETIREMENTS = variables.count("MOST_RETIREMENTS", 5)

FACTORYOPS_SENDS_EMAIL = bool(env.str("EMAIL_URL", ""))
globals().update(env.email_url_config(env.str("EMAIL_URL", "") or "dummymail://"))
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "factoryops@localhost")
EMAIL_TIMEOUT = 20

SECRET_KEY = env.str("SECRET_KEY", "") or _secrets.get("secret_key", "")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *variables.names("ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [f"https://{host}" for host in variables.names("ALLOWED_HOSTS")]

if variables.switch("BEHIND_PROXY"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Commands and probes on this machine go past the proxy.
    SECURE_REDIRECT_EXEMPT = ["^api/", "^healthz$", "^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # Joining the browsers' preload list is for the domain's owner to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]
    AXES_CLIENT_IP_CALLABLE = "accounts.web.proxy.client_address"


def _embedded_database(role: str) -> dict[str, Any]:
    return {
        "HOST": _home.stack.read().get("socket_folder") or str(_home.path),
        "PORT": 5432,
        "NAME": "factoryops",
        "USER": role,
        "PASSWORD": _secrets.get(f"{role}_password", ""),
    }


# `owner` runs the migrations, so that `default` cannot alter the audit trail.
if env.str("DATABASE_URL", ""):
    DATABASES = {"default": env.db("DATABASE_URL")}
    if env.str("MIGRATION_DATABASE_URL", ""):
        DATABASES["owner"] = env.db("MIGRATION_DATABASE_URL")
else:
    DATABASES = {"default": _embedded_database("factoryops"), "owner": _embedded_database("owner")}
for _database in DATABASES.values():
    _database |= {"ENGINE": "accounts.database", "CONN_MAX_AGE": 300, "CONN_HEALTH_CHECKS": True}
    _database["OPTIONS"] = {"connect_timeout": 10, **_database.get("OPTIONS", {})}

INSTALLED_APPS = [
    "factoryops",
    "queues",
    "workitems",
    "registry",
    "accounts",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "pgtrigger",
    "rest_framework",
]
# The apps beneath the queue reach it by these names, since they may not import it.
QUEUE_BACKEND = "queues.backend.Backend"
CONTRACT_ASSESSOR = "queues.backend.Assessor"

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "accounts.web.request_log.middleware",
    "factoryops.metrics.middleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["accounts.web.display"],
        },
    }
]
ROOT_URLCONF = "factoryops.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
FORMAT_MODULE_PATH = "accounts.web.formats"
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]
FACTORYOPS_OIDC = variables.openid_provider()
LOGIN_REDIRECT_URL = "admin:index"
# Cookies ignore ports, so the stock name would collide with any other Django app on localhost.
SESSION_COOKIE_NAME = "factoryops_session"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_ENABLE_ADMIN = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["accounts.web.authentication.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["accounts.web.parsing.Parser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "accounts.web.pagination.IdPagination",
    "DEFAULT_METADATA_CLASS": "accounts.web.schema.Options",
    "DEFAULT_THROTTLE_CLASSES": ["accounts.web.throttling.TokenThrottle"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "accounts.web.problems.handle",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "FactoryOps",
    "VERSION": "1",
    "DESCRIPTION": "Press Authorize, and give a token from `factoryops token create`.",
    "SERVE_INCLUDE_SCHEMA": False,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None, "docExpansion": "none"},
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "accounts.web.schema.add_what_routes_share",
        "factoryops.api_examples.add_examples",
    ],
    "ENUM_NAME_OVERRIDES": {
        "EntryState": "queues.models.entries.ENTRY_STATES",
        "ForgeKind": "registry.models.forges.FORGE_KINDS",
        "ItemState": "workitems.models.ItemState",
        "ReservationState": "queues.models.Reservation.State",
        "KindEnum": ["person", "agent"],
        "MaintainerKind": "registry.models.Maintainer.Kind",
        "MaintainerState": "registry.models.Maintainer.State",
        "OwnerRole": "registry.models.OwnerRow.Role",
        "OwnerRowState": "registry.models.OwnerRow.State",
        "RoleEnum": "accounts.models.Role",
        "RotKind": "registry.models.sweeps.ROT_KINDS",
        "RotState": "registry.models.Finding.State",
        "SweepKind": "registry.models.SweepRun.Kind",
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "accounts.web.request_log.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "loggers": {"factoryops.requests": {"level": "INFO"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
