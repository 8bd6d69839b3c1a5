"""The way in and out, and the pages' few files."""

from functools import cache
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from nightrounds_server.dashboard import sign_in
from nightrounds_server.dashboard.rendering import go_to, page, page_router
from nightrounds_server.refusals import RefusalError
from nightrounds_server.web.access import EVERY_ROLE, Running

front_door = APIRouter(include_in_schema=False)
router = page_router()


@front_door.get("/")
async def to_dashboard(request: Request) -> Response:
    return go_to(request, "")


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return page(request, "sign_in", problem=None)


@router.post("/sign-in")
def enter(request: Request, coordinator: Running, token: Annotated[str, Form()] = "") -> Response:
    response = go_to(request, "/start")
    try:
        sign_in.begin(request, response, coordinator, token)
    except RefusalError as refusal:
        return page(request, "sign_in", status_code=403, problem=refusal.detail)
    return response


@router.get("/start")
def start(request: Request, visitor: Annotated[sign_in.Visitor, sign_in.reading(*EVERY_ROLE)]) -> Response:
    return go_to(request, "/care" if visitor.role == "carer" else "")


@router.post("/sign-out", dependencies=[sign_in.posting(*EVERY_ROLE)])
def leave(request: Request, coordinator: Running) -> Response:
    response = go_to(request, "/sign-in")
    sign_in.end(request, response, coordinator)
    return response


@router.get("/style.css")
async def style() -> Response:
    return Response(_file("style.css"), media_type="text/css")


@router.get("/moon.svg")
async def icon() -> Response:
    return Response(_file("moon.svg"), media_type="image/svg+xml")


@router.get("/live.js", dependencies=[sign_in.reading(*EVERY_ROLE)])
async def script() -> Response:
    return Response(_file("live.js"), media_type="text/javascript")


@cache
def _file(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()
