"""Celery's entry points. Beat asks often, and the database says whether a sweep is due."""

from celery import shared_task

from registry.ownership.sweeps import retirement_sweep, rot_sweep


@shared_task
def sweep_rot() -> None:
    rot_sweep.sweep_if_due()


@shared_task
def sweep_retirement() -> None:
    retirement_sweep.sweep_if_due()
