import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "factoryops.settings")
application = get_wsgi_application()

from queues.services import retention  # noqa: E402 (the apps had to be loaded first)

retention.keep_disk_tidy()
