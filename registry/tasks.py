"""Celery's entry points. Beat asks often, and the database says whether a sweep is due."""

from celery import shared_task

from registry.ownership.sweeps import retiring, rotting


@shared_task
def sweep_rot() -> None:
    rotting.sweep_if_due()


@shared_task
def sweep_retirement() -> None:
    retiring.sweep_if_due()
