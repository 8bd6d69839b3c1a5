"""The routes that report on a study."""

from typing import Any

from fastapi import APIRouter, Request

from nightrounds_server.status import Status, status_of
from nightrounds_server.web.access import Running, staff_in

router = APIRouter(prefix="/v1", tags=["monitoring"], dependencies=[staff_in("operator", "viewer", "carer")])


@router.get("/status")
def status(coordinator: Running) -> Status:
    """What the study is doing, and why it is waiting."""
    return status_of(coordinator.ledger)


@router.get("/openapi.json")
def openapi(request: Request) -> dict[str, Any]:
    """This document."""
    return request.app.openapi()
