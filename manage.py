#!/usr/bin/env python3
import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    # Not setdefault: a value in the caller's shell belongs to some other project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "factoryops.settings"
    execute_from_command_line(sys.argv)
